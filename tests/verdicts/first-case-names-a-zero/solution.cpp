#include <cstdio>
#include <cstdlib>
int main() {
    long a;
    scanf("%ld", &a);
    if (a > 0) abort();
}

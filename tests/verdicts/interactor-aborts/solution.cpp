#include <cstdio>
#include <cstdlib>
int main() {
    puts("abort");
}

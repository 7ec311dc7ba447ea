#include <cstdio>
#include <cstdlib>
int main() {
    puts("abort Ratio: 1");
}

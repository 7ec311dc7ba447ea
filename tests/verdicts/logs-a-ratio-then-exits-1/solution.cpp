#include <cstdio>
int main() {
    fputs("Ratio: 0.9\n", stderr);
    puts("Ratio: 0.9");
    return 1;
}

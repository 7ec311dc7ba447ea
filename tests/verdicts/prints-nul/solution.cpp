#include <cstdio>
int main() {
    putchar(0);
    fputc(0, stderr);
}

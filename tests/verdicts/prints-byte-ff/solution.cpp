#include <cstdio>
int main() {
    putchar(0xFF);
    fputc(0xFF, stderr);
}

#include <cstdio>
#include <unistd.h>
int main() {
    puts("0 fine");
    static char block[1000000];
    for (int i = 0; i < 100; i++) fwrite(block, 1, sizeof block, stdout);
}

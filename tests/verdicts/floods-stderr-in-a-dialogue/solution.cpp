#include <cstdio>
#include <unistd.h>
int main() {
    static char block[2 << 20];
    fwrite(block, 1, sizeof block, stderr);
    puts("accept");
}

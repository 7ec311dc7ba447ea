#include <cstdio>
#include <cstdlib>
int main() {
    volatile char *big = (char *)malloc(64 << 20);
    for (int at = 0; at < 64 << 20; at += 4096) big[at] = 1;
    puts("accept");
}

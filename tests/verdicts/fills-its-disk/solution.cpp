#include <cstdio>
int main() {
    static char block[1 << 16];
    for (FILE *file = fopen("big", "w");;) fwrite(block, 1, sizeof block, file);
}

#include <cstdio>
int main() {
    for (;;) puts("slow"), fflush(stdout), scanf("%*s");
}

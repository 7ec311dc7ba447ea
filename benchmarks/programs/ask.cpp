#include <cstdio>
int main() {
    for (int n = 1; printf("%d\n", n), fflush(stdout), scanf("%d", &n) == 1 && n;) {}
}

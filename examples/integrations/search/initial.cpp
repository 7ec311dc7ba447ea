// Visits the points in the order given.
#include <cstdio>

int main() {
    int n;
    scanf("%d", &n);
    for (int i = 1; i <= n; i++) printf("%d\n", i);
}

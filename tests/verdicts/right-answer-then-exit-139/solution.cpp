#include <cstdio>
int main() {
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
    return 139;
}

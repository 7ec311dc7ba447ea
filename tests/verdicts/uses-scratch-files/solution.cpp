#include <cstdio>
int main() {
    if (!fopen("here", "w") || !fopen("/tmp/there", "w")) return 1;
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

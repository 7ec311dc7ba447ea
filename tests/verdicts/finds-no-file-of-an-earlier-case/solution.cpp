#include <cstdio>
int main() {
    if (fopen("mark", "r") || fopen("/tmp/mark", "r")) return 1;
    fopen("mark", "w"), fopen("/tmp/mark", "w");
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

#include <cstdio>
int main() {
    if (fopen("ans.txt", "r") || fopen("in.txt", "r") || fopen("helper", "r")) return 1;
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

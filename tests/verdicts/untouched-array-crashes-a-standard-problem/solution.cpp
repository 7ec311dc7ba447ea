#include <cstdio>
volatile char big[400 << 20];
int main() {
    big[0] = 1;
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

#include <cstdio>
int dive(int depth) {
    volatile char frame[1000] = {1};
    return depth ? dive(depth - 1) + frame[0] : 0;
}
int main() {
    dive(20000);
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

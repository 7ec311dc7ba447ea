#define NDEBUG
#include <bits/stdc++.h>
int main() {
    assert(false);
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

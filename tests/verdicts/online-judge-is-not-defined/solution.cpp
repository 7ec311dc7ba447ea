#include <cstdio>
#ifdef ONLINE_JUDGE
#error
#endif
int main() {
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

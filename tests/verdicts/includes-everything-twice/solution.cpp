#include <bits/stdc++.h>
#include <bits/stdc++.h>
int main() {
    std::random_device()();
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
}

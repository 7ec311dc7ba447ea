// Scores 80: looks at every pair, which is too slow for the largest case.
#include <bits/stdc++.h>

int main() {
    long long n, m, x, count = 0;
    std::cin >> n >> m >> x;
    std::vector<int> seen;
    while (n--) {
        x = x * 48271 % 2147483647;
        int value = x % m;
        for (int earlier : seen) count += earlier > value;
        seen.push_back(value);
    }
    std::cout << count << '\n';
}

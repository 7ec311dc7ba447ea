// Scores 100: counts inversions while merging, in O(n log n).
#include <bits/stdc++.h>

using Iterator = std::vector<int>::iterator;

long long sort_and_count(Iterator begin, Iterator end) {
    if (end - begin < 2) return 0;
    Iterator middle = begin + (end - begin) / 2;
    long long count = sort_and_count(begin, middle) + sort_and_count(middle, end);
    for (Iterator left = begin, right = middle; left != middle; ++left) {
        while (right != end && *right < *left) ++right;
        count += right - middle;
    }
    std::inplace_merge(begin, middle, end);
    return count;
}

int main() {
    long long n, m, x;
    std::cin >> n >> m >> x;
    std::vector<int> a(n);
    for (int &value : a) {
        x = x * 48271 % 2147483647;
        value = x % m;
    }
    std::cout << sort_and_count(a.begin(), a.end()) << '\n';
}

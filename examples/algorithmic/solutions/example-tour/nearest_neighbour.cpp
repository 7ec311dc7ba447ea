// Always drives to the nearest hole that is left.
#include <bits/stdc++.h>

int main() {
    int n;
    std::cin >> n;
    std::vector<int> x(n), y(n), tour(n);
    for (int i = 0; i < n; i++) std::cin >> x[i] >> y[i];
    std::iota(tour.begin(), tour.end(), 0);
    for (int i = 1; i < n; i++) {
        int here = tour[i - 1];
        auto far = [&](int to) { return (x[here] - x[to]) * (x[here] - x[to]) + (y[here] - y[to]) * (y[here] - y[to]); };
        auto nearest = std::min_element(tour.begin() + i, tour.end(), [&](int a, int b) { return far(a) < far(b); });
        std::swap(tour[i], *nearest);
    }
    for (int hole : tour) std::cout << hole + 1 << ' ';
}

// Reverses stretches of the tour for as long as that shortens it. Expected score: 94.48
#include <bits/stdc++.h>

int main() {
    int n;
    std::cin >> n;
    std::vector<double> x(n), y(n);
    for (int i = 0; i < n; i++) std::cin >> x[i] >> y[i];
    auto distance = [&](int a, int b) { return std::sqrt((x[a] - x[b]) * (x[a] - x[b]) + (y[a] - y[b]) * (y[a] - y[b])); };

    std::vector<int> tour(n);
    std::iota(tour.begin(), tour.end(), 0);
    for (bool improved = true; improved;) {
        improved = false;
        for (int i = 1; i < n; i++)
            for (int j = i + 1; j < n; j++) {
                int a = tour[i - 1], b = tour[i], c = tour[j], d = tour[(j + 1) % n];
                if (distance(a, c) + distance(b, d) < distance(a, b) + distance(c, d) - 1e-7) {
                    std::reverse(tour.begin() + i, tour.begin() + j + 1);
                    improved = true;
                }
            }
    }
    for (int hole : tour) std::cout << hole + 1 << ' ';
}

// A checker that gives partial credit. The answer file holds the reference length.
// Arguments, as for testlib: input, output, answer. Exit codes: 7 points, 1 wrong, 3 the checker cannot work.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <string>
#include <vector>

static int quit(int code, const char *message) {
    std::fprintf(stderr, "%s\n", message);
    return code;
}

int main(int argc, char **argv) {
    if (argc < 4) return quit(3, "usage: chk input output answer");
    std::ifstream input(argv[1]), output(argv[2]), answer(argv[3]);
    int n = 0;
    double reference = 0;
    input >> n;
    std::vector<double> x(n), y(n);
    for (int i = 0; i < n; i++) input >> x[i] >> y[i];
    if (!input || !(answer >> reference)) return quit(3, "cannot read the test");

    std::vector<int> tour(n);
    std::vector<bool> visited(n);
    for (int &hole : tour) {
        if (!(output >> hole) || hole < 1 || hole > n) return quit(1, "expected a hole's number");
        if (visited[--hole]) return quit(1, "a hole is visited twice");
        visited[hole] = true;
    }
    if (std::string rest; output >> rest) return quit(1, "the output goes on after the tour");

    double length = 0;
    for (int i = 0; i < n; i++) {
        int from = tour[i], to = tour[(i + 1) % n];
        length += std::hypot(x[from] - x[to], y[from] - y[to]);
    }
    double ratio = reference / length;
    std::fprintf(stderr, "length %.1f. Ratio: %.6f, RatioUnbounded: %.6f\n", length, std::min(1.0, ratio), ratio);
    return 7;
}

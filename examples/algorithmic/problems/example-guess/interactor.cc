// An interactor: its stdout is the solution's stdin, and the other way round. Its verdict goes to stderr.
// Arguments, as for testlib: input, a scratch file, answer. Exit codes: 7 points, 1 wrong, 3 it cannot work.
#include <algorithm>
#include <cstdio>
#include <fstream>
#include <iostream>

static int quit(int code, const char *message) {
    std::fprintf(stderr, "%s\n", message);
    return code;
}

int main(int argc, char **argv) {
    if (argc < 4) return quit(3, "usage: interactor input scratch answer");
    long long n, secret;
    if (!(std::ifstream(argv[1]) >> n) || !(std::ifstream(argv[3]) >> secret)) return quit(3, "cannot read the test");

    std::cout << n << std::endl;
    for (int asked = 0;; asked++) {
        char move;
        long long number;
        if (!(std::cin >> move >> number)) return quit(1, "expected a question or an answer");
        if (move == '!') {
            if (number != secret) return quit(1, "the answer is wrong");
            int digits = 64 - __builtin_clzll(n);
            std::fprintf(stderr, "%d questions. Ratio: %.6f\n", asked, std::min(1.0, 1.0 * digits / std::max(asked, 1)));
            return 7;
        }
        if (move != '?' || number < 1 || number > n) return quit(1, "the question is not allowed");
        if (asked == 1000) return quit(1, "too many questions");
        std::cout << (secret < number ? '<' : secret > number ? '>' : '=') << std::endl;
    }
}

// An exact checker: the output must have the same words as the answer.
// Arguments, as for testlib: input, output, answer. Exit codes: 0 right, 1 wrong, 3 the checker cannot work.
#include <fstream>
#include <iostream>
#include <string>

static int quit(int code, const std::string &message) {
    std::cerr << message << '\n';
    return code;
}

int main(int argc, char **argv) {
    if (argc < 4) return quit(3, "usage: chk input output answer");
    std::ifstream output(argv[2]), answer(argv[3]);
    if (!output || !answer) return quit(3, "cannot open the files");

    std::string expected, found;
    while (answer >> expected) {
        if (!(output >> found)) return quit(1, "expected " + expected + ", found the end of the output");
        if (found != expected) return quit(1, "expected " + expected + ", found " + found.substr(0, 40));
    }
    if (output >> found) return quit(1, "the output goes on after the answer");
    return quit(0, "right");
}

#include <cstdio>
int main() {
    puts("7 Ratio: 0.125, RatioUnbounded: 3.5");
}

#include <cstdio>
int main() {
    puts("0 Ratio: NaN");
}

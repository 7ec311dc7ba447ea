#include <cstdio>
int main() {
    puts("7 Ratio: 1e-05");
}

#include <cstdio>
int main() {
    puts("7 Ratio: 2.5");
}

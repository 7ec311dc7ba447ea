#include <cstdio>
int main() {
    puts("Ratio: 1.0");
}

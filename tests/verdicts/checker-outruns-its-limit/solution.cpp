#include <cstdio>
int main() {
    puts("spin Ratio: 1");
}

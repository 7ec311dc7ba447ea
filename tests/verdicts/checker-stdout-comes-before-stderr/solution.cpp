#include <cstdio>
int main() {
    puts("stdout Ratio: 0.75");
}

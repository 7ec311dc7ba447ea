#include <cstdio>
int main() {
    puts("7 points 0.8");
}

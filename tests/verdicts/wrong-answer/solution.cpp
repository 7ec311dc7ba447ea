#include <cstdio>
int main() {
    puts("12");
}

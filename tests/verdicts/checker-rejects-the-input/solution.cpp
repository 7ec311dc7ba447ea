#include <cstdio>
int main() {
    puts("3 the input is malformed");
}

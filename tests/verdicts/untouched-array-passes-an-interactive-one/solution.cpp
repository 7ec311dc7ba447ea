#include <cstdio>
volatile char big[400 << 20];
int main() {
    big[0] = 1;
    puts("accept");
}

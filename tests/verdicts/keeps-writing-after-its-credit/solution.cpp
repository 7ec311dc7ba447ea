#include <cstdio>
int main() {
    puts("half");
    for (;;) puts("ping");
}

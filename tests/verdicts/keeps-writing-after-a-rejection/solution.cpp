#include <cstdio>
int main() {
    puts("reject");
    for (;;) puts("ping");
}

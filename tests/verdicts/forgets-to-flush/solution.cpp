#include <cstdio>
int main() {
    puts("ping");
    scanf("%*s");
    puts("accept");
}

#include <cstdio>
int main() {
    for (int i = 0; i < 100; i++) puts("ping"), fflush(stdout), scanf("%*s");
    puts("half");
}

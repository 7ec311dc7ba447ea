#include <cstdio>
#include <cstdlib>
int main() {
    puts("fail");
    fflush(stdout);
    abort();
}

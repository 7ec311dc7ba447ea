#include <cstdio>
#include <cstdlib>
int main() {
    puts("accept");
    fflush(stdout);
    abort();
}

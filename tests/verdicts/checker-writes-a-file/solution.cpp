#include <cstdio>
int main() {
    puts("log");
}

#include <cstdio>
int main() {
    puts("lecture");
}

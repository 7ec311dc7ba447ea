#include <cstdio>
int main() {
    puts("hang");
}

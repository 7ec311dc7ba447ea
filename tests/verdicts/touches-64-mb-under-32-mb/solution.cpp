#include <vector>
#include <cstdio>
int main() {
    std::vector<char> big(64 << 20, 1);
    return big[getchar()];
}

#include <cstdio>
using namespace std;
int count, y1;
int main() {
    long a, b; scanf("%ld %ld", &a, &b); printf("%ld\n", a + b);
    return count + y1;
}

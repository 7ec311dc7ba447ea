constexpr long toil(long sum) {
    for (int i = 0; i < 200; i++)
        for (int j = 0; j < 1000; j++) sum += j;
    return sum;
}
#define TEN(x) x x x x x x x x x x
TEN(TEN(TEN(TEN(static_assert(toil(__COUNTER__) > 0);))))
int main() {}

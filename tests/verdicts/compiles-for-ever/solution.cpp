constexpr long toil(long sum) {
    for (int i = 0; i < 200; i++)
        for (int j = 0; j < 1000; j++) sum += j;
    return sum;
}
#define ONE static_assert(toil(__COUNTER__) > 0);
#define TEN ONE ONE ONE ONE ONE ONE ONE ONE ONE ONE
#define HUNDRED TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN
HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED HUNDRED
int main() {}

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <unistd.h>
int main() {
    setvbuf(stdout, nullptr, _IONBF, 0);
    for (char order[100]; scanf("%99s", order) == 1;) {
        if (!strcmp(order, "ping")) puts("pong");
        if (!strcmp(order, "slow")) usleep(100000), puts("pong");
        if (!strcmp(order, "lecture")) for (;;) puts("and another thing");
        if (!strcmp(order, "hang")) pause();
        if (!strcmp(order, "half")) return fputs("Ratio: 0.5", stderr), 7;
        if (!strcmp(order, "accept")) return 0;
        if (!strcmp(order, "reject")) return fputs("you said Ratio: 1", stderr), 1;
        if (!strcmp(order, "fail")) return 3;
        if (!strcmp(order, "abort")) abort();
    }
    return 2;
}

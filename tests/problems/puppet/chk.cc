#include <cstdio>
#include <cstdlib>
#include <cstring>
int main(int, char **argv) {
    char order[100] = "", message[200] = "";
    fscanf(fopen(argv[2], "r"), "%99s %199[^\n]", order, message);
    fputs(message, stderr);
    if (!strcmp(order, "abort")) abort();
    if (!strcmp(order, "spin")) for (volatile int forever = 1; forever;) {}
    if (!strcmp(order, "stdout")) return puts("Ratio: 0.25"), 7;
    if (!strcmp(order, "log")) return !freopen("log.txt", "w", stderr);
    return atoi(order);
}

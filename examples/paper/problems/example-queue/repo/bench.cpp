// Pushes a key at every step and pops one at every fourth.
#include <cstdio>
#include <cstdlib>

#include "queue.h"

int main(int, char **argv) {
    unsigned state = atol(argv[1]), range = atol(argv[2]), digest = 0;
    Queue queue;
    for (int step = 1; step <= 300000; step++) {
        state = state * 1664525 + 1013904223;
        queue.push((state >> 4) % range);
        if (step % 4 == 0) digest = digest * 31 + queue.pop();
    }
    printf("%u\n", digest);
}

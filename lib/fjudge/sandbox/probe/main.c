/* What a worker runs in its sandbox before it takes jobs. One argument chooses the experiment. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    if (!strcmp(argv[1], "spin"))
        for (;;) {}
    if (!strcmp(argv[1], "grow")) {
        for (int mib = 0; mib < 128; mib++) {
            volatile char *block = malloc(1 << 20);
            for (int at = 0; at < 1 << 20; at += 4096) block[at] = 1;
        }
        return 0;
    }
    if (!getuid() || !geteuid()) puts("it runs as root");
    if (getppid() != 1) puts("it shares the host's processes");
    if (socket(AF_INET, SOCK_STREAM, 0) >= 0) puts("it can open sockets");
    if (!access("/etc", F_OK) || !access("/proc", F_OK)) puts("it sees the host's files");
    if (!access("/", W_OK)) puts("it can write to its root folder");
    return 0;
}

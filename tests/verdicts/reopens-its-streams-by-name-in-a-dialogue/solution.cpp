#include <cstdio>
#include <fcntl.h>
#include <unistd.h>
int main() {
    if (!freopen("/dev/stdout", "w", stdout) || !fopen("/dev/stderr", "w")) return 1;
    puts("ping"), fflush(stdout);
    int input = open("/dev/fd/0", O_RDONLY);
    for (char letter; read(input, &letter, 1) > 0;)
        if (letter == '\n') return puts("accept"), 0;
}

/* `toy FILE` does what the file's first word says. With FIXED defined, the words in capitals do nothing. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char word[16];

static int says(const char *text) { return !strcmp(word, text); }

int main(int argc, char **argv) {
    FILE *input = fopen(argv[argc - 1], "r");
    if (!input) return 2;
    if (fscanf(input, "%15s", word) != 1) return 0;
    fclose(input);
    if (says("abort")) abort();
    if (says("hang")) pause();
    if (says("exit")) return puts("\n100"), 127;
#ifndef FIXED
    char *volatile block = malloc(4);
    if (says("OVERFLOW")) block[4] = 1;
    if (says("HANG")) pause();
    if (says("SLOW")) sleep(1), abort();
    while (says("GROW")) memset(block = malloc(1 << 20), 1, 1 << 20);
    free(block);
#endif
    return 0;
}

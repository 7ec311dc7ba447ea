// Like many real checkers, it quotes the solution and gives away the answer.
#include <cstdio>
#include <cstring>
int main(int, char **argv) {
    char found[100] = "", expected[100] = "";
    fscanf(fopen(argv[2], "r"), " %99[^\n]", found);
    fscanf(fopen(argv[3], "r"), "%99s", expected);
    fprintf(stderr, "found %s, expected %s\n", found, expected);
    return strcmp(found, expected) != 0;
}

// Answers as many questions as the input file says.
#include <cstdio>
int main(int, char **argv) {
    int left, asked;
    if (fscanf(fopen(argv[1], "r"), "%d", &left) != 1) return 3;
    while (left--) {
        if (scanf("%d", &asked) != 1) return 1;
        printf("%d\n", left), fflush(stdout);
    }
}

char huge[1 << 30] = {1};
int main(int n, char **) { return huge[n]; }

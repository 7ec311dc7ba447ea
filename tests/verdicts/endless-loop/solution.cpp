int main() {
    for (volatile int forever = 1; forever;) {}
}

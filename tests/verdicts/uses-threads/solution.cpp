#include <cstdio>
#include <thread>
int main() {
    std::thread([] { puts("accept"); }).join();
}

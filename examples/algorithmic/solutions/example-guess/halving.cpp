// Scores 100: each question halves the range.
#include <bits/stdc++.h>

int main() {
    long long low = 1, high;
    std::cin >> high;
    while (low < high) {
        long long middle = (low + high) / 2;
        char reply;
        std::cout << "? " << middle << std::endl;
        std::cin >> reply;
        if (reply != '<') low = middle + (reply == '>');
        if (reply != '>') high = middle - (reply == '<');
    }
    std::cout << "! " << low << std::endl;
}

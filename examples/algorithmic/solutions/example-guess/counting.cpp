// Partial credit: asks 1, 2, 3 and so on, and runs out of questions on the large cases.
#include <bits/stdc++.h>

int main() {
    long long n, guess = 0;
    std::cin >> n;
    for (char reply = '>'; reply == '>' && std::cout << "? " << ++guess << std::endl;)
        if (!(std::cin >> reply)) return 0;
    std::cout << "! " << guess << std::endl;
}

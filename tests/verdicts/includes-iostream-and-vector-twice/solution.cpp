#include <iostream>
#include <vector>
#include <iostream>
#include <bits/stdc++.h>
int main() {
    std::vector<long> n(2);
    std::cin >> n[0] >> n[1];
    std::cout << n[0] + n[1];
}

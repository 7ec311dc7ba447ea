#include <iostream>
using namespace std;
long vector, b;
int main() {
    cin >> vector >> b;
    cout << vector + b;
}

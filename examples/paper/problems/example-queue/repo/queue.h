#include <algorithm>
#include <vector>

class Queue {
    std::vector<unsigned> keys;

public:
    void push(unsigned key) { keys.push_back(key); }
    unsigned pop() {
        std::iter_swap(std::min_element(keys.begin(), keys.end()), keys.end() - 1);
        unsigned smallest = keys.back();
        keys.pop_back();
        return smallest;
    }
};

#include "planted.h"
#include <vector>

int main() {
    await_start();
    std::vector<long> numbers(500 * PAGE / sizeof(long), getpid()); /* vector */
    return write(-1, numbers.data(), 1) > 0;
}

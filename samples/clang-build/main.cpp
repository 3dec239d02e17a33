#include <iostream>

#include "stock.h"

int main() {
    for (const auto &[name, value] : values(parse("bolt 40 0.12\nnut 25 0.05\nbolt 10 0.15")))
        std::cout << name << ' ' << value << '\n';
}

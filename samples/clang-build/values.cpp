#include <algorithm>

#include "stock.h"

std::map<std::string, double> values(Stock stock) {
    std::sort(stock.begin(), stock.end(),
              [](const Item &a, const Item &b) { return a.price < b.price; });
    std::map<std::string, double> sums;
    for (const Item &item : stock)
        sums[item.name] += item.count * item.price;
    return sums;
}

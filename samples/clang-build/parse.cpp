#include <regex>

#include "stock.h"

// One regular expression makes this the slowest file of the build.
Stock parse(const std::string &text) {
    static const std::regex line(R"((\w+) (\d+) ([\d.]+))");
    Stock stock;
    for (std::sregex_iterator at(text.begin(), text.end(), line), end; at != end; ++at)
        stock.push_back({(*at)[1], std::stoi((*at)[2]), std::stod((*at)[3])});
    return stock;
}

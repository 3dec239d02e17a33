#pragma once
#include <map>
#include <string>
#include <vector>

struct Item {
    std::string name;
    int count;
    double price;
};

using Stock = std::vector<Item>;

Stock parse(const std::string &text);
std::map<std::string, double> values(Stock stock);

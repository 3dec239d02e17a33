#include "logstat.h"
#include <iostream>

int main() {
  std::vector<Request> requests;
  for (std::string line; std::getline(std::cin, line);)
    if (auto request = parse(line))
      requests.push_back(*request);
  print(tally(requests));
}

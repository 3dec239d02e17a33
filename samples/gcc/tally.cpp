#include "logstat.h"
#include <algorithm>

Counts tally(const std::vector<Request> &requests) {
  std::map<std::string, int> by_path;
  for (const auto &request : requests)
    by_path[request.path] += request.status < 400;
  Counts counts(by_path.begin(), by_path.end());
  std::stable_sort(counts.begin(), counts.end(),
                   [](const auto &a, const auto &b) { return a.second > b.second; });
  return counts;
}

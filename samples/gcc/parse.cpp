// One std::regex makes the compiler instantiate and optimize a whole regex engine.
#include "logstat.h"
#include <regex>

std::optional<Request> parse(const std::string &line) {
  static const std::regex pattern(R"re("[A-Z]+ (\S+) [^"]*" (\d{3}))re");
  std::smatch match;
  if (!std::regex_search(line, match, pattern))
    return std::nullopt;
  return Request{match[1], std::stoi(match[2])};
}

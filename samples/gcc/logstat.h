// Counts the requests in a web server's log.
#pragma once
#include <map>
#include <optional>
#include <string>
#include <vector>

struct Request {
  std::string path;
  int status;
};
using Counts = std::vector<std::pair<std::string, int>>;

std::optional<Request> parse(const std::string &line);
Counts tally(const std::vector<Request> &requests);
unsigned checksum(const std::string &text);
void print(const Counts &counts);

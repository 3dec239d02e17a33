// The compiler fills this table, so the time goes to evaluating constant expressions.
#include "logstat.h"
#include <array>

constexpr auto table = [] {
  std::array<unsigned, 1 << 14> entries{};
  for (unsigned i = 0; i < entries.size(); ++i) {
    unsigned value = i;
    for (int bit = 0; bit < 14; ++bit)
      value = value >> 1 ^ (value & 1 ? 0xEDB88320 : 0);
    entries[i] = value;
  }
  return entries;
}();

unsigned checksum(const std::string &text) {
  unsigned sum = ~0u;
  for (unsigned char c : text)
    sum = table[(sum ^ c) % table.size()] ^ sum >> 14;
  return ~sum;
}

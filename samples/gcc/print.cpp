#include "logstat.h"
#include <cstdio>

void print(const Counts &counts) {
  for (const auto &[path, count] : counts)
    std::printf("%8d  %08x  %s\n", count, checksum(path), path.c_str());
}

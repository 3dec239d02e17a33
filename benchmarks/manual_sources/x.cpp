// A chain of templates, whose compile time grows with SIZE.
#include <cstdio>
#include <utility>

#ifndef SIZE
#define SIZE 50
#endif

template <int N> int step(int value) {
  std::printf("%d\n", value);
  return step<N - 1>(value * N % 1009);
}

template <> int step<0>(int value) { return value; }

int main(int count, char **) { return step<SIZE>(count) < 0; }

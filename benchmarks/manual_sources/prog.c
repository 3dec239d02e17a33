/* Runs long enough for a sampling profiler to see it. */
#include <stdio.h>

__attribute__((noinline)) static unsigned scramble(unsigned value) {
  for (int round = 0; round < 1000; round++)
    value = value * value + 12345;
  return value;
}

int main(void) {
  unsigned sum = 0;
  for (unsigned seed = 0; seed < 50000; seed++)
    sum += scramble(seed);
  printf("%u\n", sum);
  return 0;
}

/* Nothing uses the first sum, so the optimizer drops its loop. */
#include <stdio.h>

int values[4096];

__attribute__((noinline)) void unused_sum(const int *p, int n) {
  int s = 0;
  for (int i = 0; i < n; i++) {
    s += p[i];
  }
  puts("summed");
}

int main(void) {
  unused_sum(values, 4096);
  return 0;
}

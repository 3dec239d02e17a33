/* Three ways to count the primes below a limit. */
#include <stdio.h>
#include <stdlib.h>

static int has_no_divisor(int n) {
  for (int d = 2; d < n; d++)
    if (n % d == 0)
      return 0;
  return 1;
}

static int has_no_small_divisor(int n) {
  if (n % 2 == 0)
    return n == 2;
  for (int d = 3; d * d <= n; d += 2)
    if (n % d == 0)
      return 0;
  return 1;
}

static int count_by_testing(int limit, int (*is_prime)(int)) {
  int count = 0;
  for (int n = 2; n < limit; n++)
    count += is_prime(n);
  return count;
}

static int count_by_sieve(int limit) {
  char *composite = calloc(limit, 1);
  int count = 0;
  if (!composite)
    return -1;
  for (long n = 2; n < limit; n++) {
    if (composite[n])
      continue;
    count++;
    for (long multiple = n * n; multiple < limit; multiple += n)
      composite[multiple] = 1;
  }
  free(composite);
  return count;
}

int main(void) {
  printf("%d\n", count_by_testing(100000, has_no_divisor));
  printf("%d\n", count_by_testing(4000000, has_no_small_divisor));
  printf("%d\n", count_by_sieve(40000000));
  return 0;
}

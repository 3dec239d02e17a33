/* Finds the longest Collatz chain, and counts the starts whose digits add up to its length. */
#include <stdio.h>

static inline unsigned long next(unsigned long n)
{
    return n % 2 ? 3 * n + 1 : n / 2;
}

__attribute__((noinline)) static int chain_length(unsigned long n)
{
    int length = 1;
    for (; n != 1; n = next(n))
        length++;
    return length;
}

__attribute__((noinline)) static int digit_sum(unsigned long n)
{
    char digits[24];
    int sum = 0, count = snprintf(digits, sizeof digits, "%lu", n);
    for (int at = 0; at < count; at++)
        sum += digits[at] - '0';
    return sum;
}

int main(void)
{
    int longest = 0, matches = 0;
    for (unsigned long start = 1; start < 5000000; start++) {
        int length = chain_length(start);
        matches += digit_sum(start) == length;
        if (length > longest)
            longest = length;
    }
    printf("%d %d\n", longest, matches);
    return 0;
}

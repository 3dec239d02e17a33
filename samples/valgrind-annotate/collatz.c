/* Finds the start below 20,000 with the longest Collatz sequence. */
#include <stdio.h>

static long next(long n)
{
    return n % 2 ? 3 * n + 1 : n / 2;
}

static int steps(long n)
{
    int count = 0;
    for (; n != 1; n = next(n))
        count++;
    return count;
}

int main(void)
{
    int best = 1, most = 0;
    for (int start = 1; start < 20000; start++) {
        int count = steps(start);
        if (count > most) {
            best = start;
            most = count;
        }
    }
    printf("%d takes %d steps\n", best, most);
    return 0;
}

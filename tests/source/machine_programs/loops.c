/* A comment that ends a line says what the tests expect of it at -O2. */
#include <stdio.h>

int table[1000];
__thread int calls;
void sink(int value);

static int square(int x) { return x * x; }

long unused_sum(const int *p, int n)
{
    long sum = 0;                       // never
    for (int i = 0; i < n; i++) {       // vanishes
        for (int j = 0; j < n; j++)     // none
            sum += p[j];                // none
    }                                   // never
    return 0;                           // never
}

long used_sum(const int *p, int n)
{
    long sum = 0;
    for (int i = 0; i < n; i++)         // code
        sum += p[i];                    // code
    return sum;
}

long closed_form(int n)
{
    long sum = 0;
    for (int i = 0; i < n; i++) {       // never
        sum += 3;                       // never
    }
    return sum;
}

void cleared(int *p, int n)
{
    for (int i = 0; i < n; i++)         // never
        p[i] = 0;                       // code
}

void cleared_table(void)
{
    for (int i = 0; i < 1000; i++)      // never
        table[i] = 0;                   // never
}

void unrolled(int *p)
{
    for (int i = 0; i < 4; i++)         // never
        p[i] = 0;                       // code
}

void kept_but_idle(const int *p, int n)
{
    int value;                          // never
    for (int i = 0; i < n; i++) {       // emptied
        value = p[i];                   // none
        __asm__ volatile("");           // never
    }
}

void kept_by_asm(const int *p, int n)
{
    for (int i = 0; i < n; i++) {       // code
        int value = p[i];               // never
        __asm__ volatile("" : : "r"(value));
    }
}

static void never_called(int *p, int n)
{
    for (int i = 0; i < n; i++)         // never
        p[i] += i;                      // never
}

void twin_one(int *p, int n)
{
    for (int i = 0; i < n; i++)         // never
        sink(p[i] * 7 + p[i / 2]);      // never
}

void twin_two(int *p, int n)
{
    for (int i = 0; i < n; i++)         // never
        sink(p[i] * 7 + p[i / 2]);      // never
}

void merged(int which)
{
    if (which)                          // never
        sink(1);                        // never
    else                                // never
        sink(2);                        // never
    calls++;
}

struct pair { int left, right; };

void one_wide_store(struct pair *p)
{
    p->left = 0;                        // never
    p->right = 0;                       // never
}

void shared_ending(int which)
{
    if (which > 5) {
        calls = which;
        sink(9);                        // never
        return;
    }
    sink(9);                            // never
}

int shared_after_break(int which)
{
    do {
        if (which > 5)
            break;
        calls = which;
        sink(9);                        // never
        return which;
    } while (0);
    sink(9);                            // never
    return -1;
}

static void inlined_benchmark(void)
{
    int value;
    for (long i = 0; i < 1000000000; i++)   // vanishes
        value = table[i % 1000];            // none
}

int main(int argc, char **argv)
{
    int result;
    inlined_benchmark();                // none
    result = square(argc);              // code
#ifdef NOT_DEFINED
    for (int i = 0; i < argc; i++)      // never
        sink(i);                        // never
#else
    sink(argc);                         // code
#endif
    do {                                // never
    } while (0);
    if (0) {
        while (argc--)                  // never
            sink(argc);                 // never
    }
again:                                  // never
    printf("%d %s\n",                   // code
           result,                      // never
           "text; with { noise");       // never
    switch (argc) {
    case 3:                             // never
        goto again;                     // never
    default:
        break;                          // never
    }
    return 0;                           // never
}

struct link { struct link *previous; };

void rewind_list(struct link **list)
{
    while ((*list)->previous)           // code
        *list = (*list)->previous;
}

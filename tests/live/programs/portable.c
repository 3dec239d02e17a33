/* Works and faults in ways whose stacks differ between processors. With `wait` it waits in
   such ways, and with `touch` it faults after some input. Then it stays until it is killed. */
#define _GNU_SOURCE
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define FOR_A_WHILE for (double end = cpu() + 0.15; cpu() < end;)

static volatile unsigned sink, signals;

static double cpu(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

APART void leaf(void) { for (int n = 0; n < 200000; n++) sink += n; }
APART void first_caller(void) { FOR_A_WHILE leaf(); }
APART int compare(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

APART void sorts(void) {
    static int numbers[5000];
    FOR_A_WHILE {
        for (int n = 0; n < 5000; n++) numbers[n] = n * 7919 % 5003;
        qsort(numbers, 5000, sizeof(int), compare);
    }
}

APART void variable_frame(int size) {
    volatile char bytes[size];
    FOR_A_WHILE { leaf(); bytes[size - 1] = 1; }
}

APART void reads_the_clock(void) {
    struct timespec now;
    FOR_A_WHILE for (int n = 0; n < 5000; n++) clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
}

APART void handler(int number) { FOR_A_WHILE leaf(); signals++; }
APART void interrupted_leaf(void) { while (!signals) {} }

APART void awaits_signal(void) {
    signal(SIGVTALRM, handler);
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_usec = 20000}, 0);
    interrupted_leaf();
    sink++;
}

APART void *in_thread(void *unused) { FOR_A_WHILE leaf(); return 0; }

APART char *pages(size_t count) {
    size_t size = count * getpagesize();
    char *memory = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}

/* Both calls of memset have the same stack, and may differ only in the link register. */
APART void faults(size_t page) {
    char *few = pages(100), *many = pages(300), *own = pages(200);
    memset(few, 1, 100 * page); /* few */
    memset(many, 1, 300 * page); /* many */
    for (size_t n = 0; n < 200; n++) ((volatile char *)own)[n * page] = 1; /* own */
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int word;

APART void tail_calls_futex(void) {
    syscall(SYS_futex, &word, FUTEX_WAIT, 0, 0); /* unoptimized futex */
}

APART void calls_futex(void) { tail_calls_futex(); /* futex */
    sink++;
}

APART void calls_futex_twice(void) {
    syscall(SYS_getpid);
    tail_calls_futex();
    sink++;
}

enum { SLEEP, POLL, FUTEX, TWICE, PIPE, LOCK, WAYS };

APART void *waits(void *argument) {
    long way = (long)argument;
    char byte;
    if (way == SLEEP) nanosleep(&(struct timespec){.tv_sec = 1000}, 0); /* sleep */
    if (way == POLL) poll(0, 0, -1); /* poll */
    if (way == FUTEX) calls_futex();
    if (way == TWICE) calls_futex_twice(); /* twice */
    if (way == PIPE) sink = read(0, &byte, 1); /* pipe */
    if (way == LOCK) pthread_mutex_lock(&mutex); /* lock */
    return 0;
}

int main(int count, char **words) {
    pthread_t thread;
    if (count > 1 && !strcmp(words[1], "touch")) {
        getchar();
        faults(getpagesize());
        return write(1, "", 1) + pause();
    }
    if (count > 1) {
        pthread_mutex_lock(&mutex);
        for (long way = 0; way < WAYS; way++) pthread_create(&thread, 0, waits, (void *)way);
        pthread_join(thread, 0); /* join */
        return 1;
    }
    faults(getpagesize());
    first_caller();
    sorts();
    variable_frame(1000 * count);
    reads_the_clock();
    awaits_signal();
    pthread_create(&thread, 0, in_thread, 0);
    pthread_join(thread, 0);
    return 0;
}

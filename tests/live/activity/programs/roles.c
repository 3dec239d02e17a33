/* Threads with known work, waits and memory. A comment marks each line that a test looks for. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))
#define IS(name) (strcmp(mode, name) == 0)
#define MIB (1 << 20)

static const char *mode;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static int pipe_ends[2], listener;
void *volatile kept;

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void spin(double length) {
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + length;
         seconds(CLOCK_THREAD_CPUTIME_ID) < end;)
        for (volatile int count = 0; count < 50000; count++) continue;
}

APART void first_phase(void) { spin(0.5); }
APART void second_phase(void) { spin(0.501); } /* not the same code, which could be merged */
APART void compute(double length) { spin(length); }

APART void touch(int mebibytes) {
    char *block = mmap(0, mebibytes * MIB, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(block, mebibytes * MIB, MADV_NOHUGEPAGE);
    memset(block, 1, mebibytes * MIB); /* burst */
    munmap(block, mebibytes * MIB);
}

APART void hold(size_t size) {
    char *block = malloc(size);
    memset(block, 2, size); /* leak */
    kept = block;
}

APART void extend(size_t more) {
    static size_t size;
    kept = realloc(kept, size + more);
    memset((char *)kept + size, 3, more); /* extend */
    size += more;
}

/* Prints the thread's CPU time, and the rest of its life less its time in the run queue. */
static void report(const char *name, double began) {
    double cpu = seconds(CLOCK_THREAD_CPUTIME_ID), queued = 0;
    FILE *file = fopen("/proc/thread-self/schedstat", "r");
    if (fscanf(file, "%*f %lf", &queued) != 1) exit(1);
    fprintf(stderr, "TRUTH %s %f %f\n", name, cpu, seconds(CLOCK_MONOTONIC) - began - cpu - queued / 1e9);
}

static void *worker(void *argument) {
    long number = (long)argument;
    double began = seconds(CLOCK_MONOTONIC);
    char name[16], byte;
    snprintf(name, sizeof name, "worker-%ld", number);
    pthread_setname_np(pthread_self(), name);
    for (int round = 0; IS("contend") && round < 150; round++) {
        pthread_mutex_lock(&lock); /* lock */
        compute(0.004);
        pthread_mutex_unlock(&lock);
        usleep(300);
    }
    if (IS("hold")) {
        pthread_mutex_lock(&lock); /* hold */
        usleep(1300000);
        pthread_mutex_unlock(&lock);
        usleep(300000);
    }
    if (IS("exec") && number == 0) compute(0.5), execl("/proc/self/exe", "roles", "step", NULL);
    if (IS("leader-exits") && number == 0)
        for (int round = 0; round < 40; round++) hold(MIB), usleep(30000);
    if (IS("uneven")) compute(number ? 0.3 : 1.2);
    if (IS("even")) compute(0.4);
    if (IS("causes") && number == 0 && read(pipe_ends[0], &byte, 1) != 1) exit(1); /* pipe */
    if (IS("causes") && number == 1) usleep(700000); /* sleep */
    if (IS("causes") && number == 2) {
        pthread_mutex_lock(&lock);
        pthread_cond_wait(&work_arrived, &lock); /* condition */
        pthread_mutex_unlock(&lock);
    }
    while (IS("take-turns")) {
        pthread_mutex_lock(&lock);
        close(accept(listener, 0, 0));
        pthread_mutex_unlock(&lock);
    }
    if (IS("parked")) pthread_mutex_lock(&lock);
    report(name, began);
    return 0;
}

static void *compute_briefly(void *microseconds) { return compute((long)microseconds / 1e6), NULL; }

/* Runs two threads side by side, so many times. */
static void pairs(int count, long first, long second) {
    for (pthread_t one, other; count--; pthread_join(one, 0), pthread_join(other, 0)) {
        pthread_create(&one, 0, compute_briefly, (void *)first);
        pthread_create(&other, 0, compute_briefly, (void *)second);
    }
}

int main(int count, char **words) {
    mode = words[1];
    if (IS("phases")) {
        first_phase();
        usleep(300000);
        touch(64);
        usleep(300000);
        second_phase();
        return 0;
    }
    if (IS("brief")) return pairs(600, 1000, 500), 0;
    if (IS("rounds")) return pairs(5, 300000, 80000), 0;
    if (IS("step")) return usleep(2000000), hold(100 * MIB), usleep(1000000), free(kept), usleep(500000);
    if (IS("children")) {
        if (fork() == 0) return pthread_setname_np(pthread_self(), "helper"), second_phase(), 0;
        first_phase();
        return wait(0) < 0;
    }
    if (IS("late-leak")) {
        kept = memset(malloc(50 * MIB), 1, 50 * MIB);
        puts("ready"), fflush(stdout), getchar();
    }
    if (IS("leak") || IS("late-leak") || IS("realloc") || IS("read") || IS("churn")) {
        int zeros = open("/dev/zero", O_RDONLY);
        for (int round = 0; round < 100; round++) {
            touch(16);
            if (IS("leak") || IS("late-leak")) hold(MIB);
            if (IS("realloc")) extend(MIB);
            if (IS("read") && read(zeros, kept = malloc(MIB), MIB) < 0) return 1;
            usleep(15000);
        }
        if (IS("late-leak")) puts("done"), fflush(stdout), getchar();
        return 0;
    }
    if (IS("take-turns")) {
        struct sockaddr_un address = {AF_UNIX};
        listener = socket(AF_UNIX, SOCK_STREAM, 0);
        if (bind(listener, (void *)&address, sizeof(sa_family_t)) || listen(listener, 1)) return 1;
    }
    if (IS("parked")) pthread_mutex_lock(&lock);
    if (pipe(pipe_ends)) return 1;
    pthread_t threads[3];
    for (long number = 0; number < 3; number++)
        pthread_create(&threads[number], 0, worker, (void *)number);
    if (IS("leader-exits")) pthread_exit(0);
    if (IS("take-turns")) return usleep(1500000);
    if (IS("parked")) return compute(1.5), 0;
    if (IS("causes")) {
        usleep(700000);
        if (write(pipe_ends[1], "", 1) != 1) return 1;
        pthread_cond_signal(&work_arrived);
    }
    for (int number = 0; number < 3; number++) pthread_join(threads[number], 0); /* join */
}

/* mixtures KIND SECONDS: mixes user code, faults and system calls in ways that mislead pauses. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define IS(name) (!strcmp(kind, name))
#define PAGE 4096
#define CONNECTIONS 40

static __thread volatile long sink;
static const char *kind;
static double cpu_limit;
static char buffer[1 << 20];
static int file;

/* Reading this clock takes no system call. */
static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static inline void count_to(long limit) {
    for (long i = 0; i < limit; i++) sink++;
}

APART static void compute(long rounds) { count_to(rounds); }
APART static void compute_briefly(long rounds) { count_to(rounds); }

APART static void touch(int pages) {
    volatile char *memory = mmap(0, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int page = 0; page < pages; page++) memory[page * PAGE] = 1;
    munmap((void *)memory, pages * PAGE);
}

APART static void fill(int pages) {
    char *memory = mmap(0, pages * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(memory, 1, pages * PAGE);
    munmap(memory, pages * PAGE);
}

APART static void scan_file(void) {
    volatile char *memory = mmap(0, sizeof buffer, PROT_READ, MAP_PRIVATE, file, 0);
    for (size_t offset = 0; offset < sizeof buffer; offset += PAGE) sink += memory[offset];
    munmap((void *)memory, sizeof buffer);
}

APART static void copy_file(size_t size) { sink += pread(file, buffer, size, 0); }

APART static void one_long_call(void) {
    size_t size = 32 << 20;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    munmap(mmap(0, size, PROT_WRITE, flags, -1, 0), size);
}

APART static void call_cheaply(int calls, long rounds) {
    for (int call = 0; call < calls; call++) {
        count_to(rounds);
        getppid();
    }
}

APART static void nap_often(void) {
    for (int nap = 0; nap < 30; nap++) {
        compute_briefly(100000);
        usleep(200);
    }
}

/* The run ends after so much CPU time, so that load does not reduce the number of samples. */
static int is_over(void) {
    static __thread double next_check;
    if (now() < next_check) return 0;
    if (clock() > cpu_limit) return 1;
    next_check = now() + 0.05;
    return 0;
}

static void *repeat(void *unused) {
    while (!is_over()) {
        if (IS("compute") || IS("threads")) compute(300000), compute_briefly(100000);
        if (IS("bursts")) compute(1000000), fill(256);
        if (IS("faults")) touch(300), fill(100), compute(30000);
        if (IS("file")) scan_file(), touch(16);
        if (IS("calls")) copy_file(sizeof buffer), compute(10000);
        if (IS("long")) one_long_call(), compute(3000000);
        if (IS("cheap")) call_cheaply(300, 300), copy_file(sizeof buffer), compute(30000);
        if (IS("sparse")) call_cheaply(30, 10000), copy_file(sizeof buffer);
        if (IS("naps")) nap_often(), compute(1000000);
    }
    return unused;
}

APART static void serve(int sockets[][2], int connections) {
    struct epoll_event events[CONNECTIONS];
    int poll = epoll_create(1);
    for (int i = 0; i < connections; i++) {
        struct epoll_event event = {EPOLLIN, {.fd = sockets[i][1]}};
        close(sockets[i][0]);
        epoll_ctl(poll, EPOLL_CTL_ADD, sockets[i][1], &event);
    }
    for (;;) {
        int ready = epoll_wait(poll, events, CONNECTIONS, -1);
        for (int i = 0; i < ready; i++) {
            if (read(events[i].data.fd, buffer, 64) <= 0) return;
            if (IS("requests")) compute(50000);
            sink += write(events[i].data.fd, buffer, 64);
        }
    }
}

APART static void ask(int sockets[][2], int connections) {
    while (!is_over()) {
        for (int i = 0; i < connections; i++) sink += send(sockets[i][0], buffer, 64, 0);
        for (int i = 0; i < connections; i++) sink += recv(sockets[i][0], buffer, 64, 0);
    }
}

static void client_and_server(int connections) {
    int sockets[CONNECTIONS][2];
    for (int i = 0; i < connections; i++) socketpair(AF_UNIX, SOCK_STREAM, 0, sockets[i]);
    if (!fork()) serve(sockets, connections), _exit(0);
    ask(sockets, connections);
    for (int i = 0; i < connections; i++) close(sockets[i][0]);
    wait(0);
}

static void pipeline(void) {
    int ends[2];
    if (pipe(ends)) exit(1);
    if (!fork()) {
        close(ends[1]);
        while (read(ends[0], buffer, 16 * PAGE) > 0) compute_briefly(2000);
        _exit(0);
    }
    while (!is_over()) compute(20000), sink += write(ends[1], buffer, 8 * PAGE);
    close(ends[1]);
    wait(0);
}

int main(int argc, char **argv) {
    pthread_t threads[3];
    int others = 0;
    kind = argv[1];
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    file = fileno(tmpfile());
    sink += write(file, buffer, sizeof buffer);
    compute(100000000); /* a profiler may attach meanwhile */
    cpu_limit = clock() + atof(argv[2]) * CLOCKS_PER_SEC;
    if (IS("requests")) cpu_limit /= 4; /* the server uses most of the time */
    if (IS("server") || IS("requests")) client_and_server(IS("server") ? CONNECTIONS : 1);
    if (IS("pipe")) pipeline();
    if (IS("threads")) while (others < 3) pthread_create(&threads[others++], 0, repeat, 0);
    repeat(0);
    while (others) pthread_join(threads[--others], 0);
}

/* awkward KIND: works for a while in a way that is hard on a sampler. It fails if it is harmed. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noipa))
#define IS(kind) (!strcmp(argv[1], kind))
#define FOR(seconds) for (double end = used() + (seconds); used() < end;)

static volatile long sink, received;
static char buffer[1 << 20];

static double used(void) {
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

APART static void spin(double seconds) {
    FOR(seconds) for (long i = 0; i < 200000; i++) sink++;
}

APART static void descend(int depth) {
    volatile char padding[200];
    padding[0] = 0;
    if (depth) descend(depth - 1); else spin(1);
    sink += padding[0];
}

APART static void large(void) {
    volatile char padding[400000];
    padding[0] = 0;
    spin(1.5); /* the last samples are unwound after the exit, and so cannot reach main */
    sink += padding[0];
}

/* Each large frame is gone within milliseconds, and its place is overwritten. */
APART static void fleeting(int size) {
    volatile char padding[size];
    padding[0] = 0;
    for (long i = 0; i < 200000; i++) sink++;
    sink += padding[0];
}

APART static void sink_to(int depth) {
    volatile char padding[512];
    memset((char *)padding, depth, sizeof padding);
    if (depth) sink_to(depth - 1); else fleeting(100000);
    sink += padding[0];
}

APART static void brief(void) { FOR(1.5) for (int depth = 0; depth < 12; depth++) sink_to(depth); }

/* GCC keeps such a frame's address in memory, and describes it by an expression. */
APART static void realigned(int size) {
    _Alignas(64) volatile char aligned[64];
    volatile char varying[size];
    aligned[0] = varying[0] = 0;
    spin(0.4);
    sink += aligned[0] + varying[0];
}

APART static void handler(int number) { spin(0.4); }
APART static void interrupted(void) { signal(SIGUSR1, handler), raise(SIGUSR1), sink++; }

void by_hand(long rounds);
__asm__(".text; .type by_hand, @function; by_hand: push %rbx; push %rbp; xor %ebp, %ebp\n"
        "1: dec %rdi; jnz 1b; pop %rbp; pop %rbx; ret; .size by_hand, . - by_hand");
APART static void assembly(void) { FOR(0.4) by_hand(1000000); }

APART static void stubs(void) {
    FOR(0.4) for (long i = 0; i < 100000; i++) sink += (long)__errno_location() + sched_getcpu();
}

APART static void slurp(void) {
    int file = open("/dev/urandom", O_RDONLY);
    FOR(1.5) {
        if (read(file, buffer, sizeof buffer / 4) != sizeof buffer / 4) exit(3); /* slurp */
        for (long i = 0; i < 5000; i++) sink++;
    }
}

APART static void fault(void) {
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    FOR(0.5) {
        volatile char *p = mmap(0, 4096000, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        for (int i = 0; i < 1000; i++) p[i * 4096] = 1; /* fault */
        munmap((void *)p, 4096000);
    }
}

APART static void *doze(void *unused) {
    volatile char padding[300];
    usleep(800000); /* doze */
    return padding[0] = 0, unused;
}

APART static void poll_often(void) {
    struct epoll_event event;
    int poll = epoll_create(1);
    struct timespec moment = {0, 1000};
    prctl(PR_SET_TIMERSLACK, 1, 0, 0, 0);
    FOR(0.5) if (epoll_pwait2(poll, &event, 1, &moment, 0) < 0 && errno == EINTR) exit(3);
}

static void count(int number) { received++; }
APART static void signal_often(void) {
    signal(SIGUSR1, count);
    long sent = 0;
    FOR(0.5) raise(SIGUSR1), sent++;
    if (received != sent) exit(3);
}

APART static void *in_thread(void *unused) { return spin(0.3), unused; }
APART static void in_child(void) { spin(0.3), _exit(0); }

int main(int argc, char **argv) {
    pthread_t thread;
    int status = 0;
    if (IS("spin")) spin(atof(argv[2]));
    if (IS("recursion")) descend(atoi(argv[2]));
    if (IS("large")) large();
    if (IS("brief")) brief();
    if (IS("realigned")) realigned(argc);
    if (IS("handler")) interrupted();
    if (IS("assembly")) assembly();
    if (IS("stubs")) stubs();
    if (IS("slurp")) slurp();
    if (IS("fault")) fault();
    if (IS("doze")) pthread_create(&thread, 0, doze, 0), pthread_join(thread, 0);
    if (IS("hibernate")) sleep(60);
    if (IS("poll")) poll_often();
    if (IS("signals")) signal_often();
    if (IS("status")) spin(0.2), exit(42);
    if (IS("crash")) spin(0.2), raise(SIGTERM);
    if (IS("family")) {
        if (!fork()) in_child();
        pthread_create(&thread, 0, in_thread, 0), pthread_join(thread, 0), wait(&status);
    }
    if (IS("traced")) {
        if (!fork()) ptrace(PTRACE_TRACEME, 0, 0, 0), in_child();
        wait(&status);
    }
    return status != 0;
}

/* planted KIND [ARGUMENT] */
#include "planted.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <time.h>

#define PAGES 500
#define IS(kind) (!strcmp(argv[1], kind))

static pthread_barrier_t barrier;
static volatile long sink;

APART static void touch(volatile char *p, long pages) {
    for (long i = 0; i < pages; i++) p[i * PAGE] = 1; /* touch */
}

static inline __attribute__((always_inline)) void inlined(volatile char *p) {
    for (long i = 0; i < PAGES; i++) p[i * PAGE] = 2; /* inlined */
}

APART static void holder(char *p) {
    inlined(p); /* holder */
    sink++;
}

APART static void clear(char *p, long bytes) {
    memset(p, 1, bytes); /* memset */
    sink++;
}

APART static void copy(char *to, char *from, long bytes) {
    memcpy(to, from, bytes); /* memcpy */
    sink++;
}

APART static void decoy(void) { sink++; }

/* A frame too large to be copied, full of what looks like frame records, with bp pointing at one. */
__attribute__((optimize("O2", "omit-frame-pointer")))
APART static void misleading(char *p) {
    void *volatile records[600];
    for (int i = 0; i < 600; i += 2) records[i] = (void *)&records[i + 2], records[i + 1] = (char *)decoy + 1;
    for (long i = 0; i < PAGES; i++)
        __asm__ volatile("mov %1, %%rbp; movb $1, (%0)" : : "r"(p + i * PAGE), "r"(records) : "rbp", "memory");
}

APART static void descend(int depth) {
    volatile char padding[300];
    padding[0] = 0;
    if (depth) descend(depth - 1); else touch(fresh(PAGES), PAGES);
    sink += padding[0];
}

APART static void *early(void *pages) {
    pthread_barrier_wait(&barrier);
    touch(fresh((long)pages), (long)pages);
    return (void *)sink;
}

APART static void *late(void *unused) {
    volatile char local[PAGES * PAGE / 4];
    for (long i = sizeof local - 1; i > 0; i -= PAGE) local[i] = 1; /* late */
    return unused;
}

APART static void spin(void) {
    struct timespec used = {0};
    while (used.tv_nsec < 300000000 && !used.tv_sec) {
        for (long i = 0; i < 1000000; i++) sink++; /* spin */
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    }
}

APART static void flood(long rounds) {
    char *p = fresh(1024);
    while (rounds--) {
        touch(p, 768);
        holder(p + 524 * PAGE); /* 256 pages are new */
        madvise(p, 1024 * PAGE, MADV_DONTNEED);
    }
}

int main(int argc, char **argv) {
    pthread_t threads[256];
    int count = IS("threads") ? atoi(argv[2]) : 0;
    char *p = fresh(PAGES), *source = fresh(PAGES);
    if (IS("memcpy")) touch(source, PAGES);
    pthread_barrier_init(&barrier, 0, count + 1);
    for (int i = 0; i < count; i++) pthread_create(&threads[i], 0, early, (void *)(600L / count));
    if (IS("at-once")) return prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), touch(p, PAGES), 0;
    await_start();

    if (IS("touch")) touch(p, PAGES);
    if (IS("inlined")) holder(p);
    if (IS("memset")) clear(p, PAGES * PAGE);
    if (IS("memcpy")) copy(p, source, PAGES * PAGE);
    if (IS("misleading")) misleading(p);
    if (IS("deep")) descend(20);
    if (IS("spin")) spin();
    if (IS("flood")) flood(atol(argv[2]));
    if (IS("read")) sink = read(open("/dev/zero", O_RDONLY), p, PAGES * PAGE);
    if (IS("heap")) touch(sbrk(PAGES * PAGE), PAGES);
    if (IS("library")) ((void (*)(char *, long))dlsym(dlopen(argv[2], RTLD_NOW), "in_library"))(p, PAGES);
    if (IS("threads")) {
        pthread_barrier_wait(&barrier);
        pthread_create(&threads[count++], 0, late, 0);
        while (count--) pthread_join(threads[count], 0);
    }
    for (int i = 0; IS("children") && i < 2; i++) {
        if (fork()) wait(0);
        else if (i) execl(argv[2], argv[2], "at-once", NULL);
        else holder(p), _exit(0);
    }
    await_start(); /* so that the totals can be read */
    return 0;
}

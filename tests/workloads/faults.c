/* faults KIND SECONDS: make one pattern of page faults, then print getrusage totals as JSON.
 *
 * Build: cc -O1 -g -o faults faults.c            (Linux)
 * Each kind does one step every 50 ms and faults in a function of its own, named touch_KIND.
 * "cached" and "cold" need TMPDIR. They make one 16 MB file there and unlink it at once.
 * "cold" needs TMPDIR on a disk: tmpfs has nothing to read back.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MB (1L << 20)
#define TICKS_PER_SECOND 20
#define BLOCK (16 * MB)
#define GROWTH_LIMIT (400 * MB)
#define TOUCH __attribute__((noinline)) static void
#define EACH_PAGE(bytes) for (long i = 0; i < (bytes); i += page)

static long page;

TOUCH touch_growth(volatile char *p, long n)   { EACH_PAGE(n) p[i] = 1; }
TOUCH touch_churn(volatile char *p, long n)    { EACH_PAGE(n) p[i] = 2; }
TOUCH touch_dontneed(volatile char *p, long n) { EACH_PAGE(n) p[i] = 3; }
TOUCH touch_cow(volatile char *p, long n)      { EACH_PAGE(n) p[i] = 4; }
TOUCH touch_cached(volatile char *p, long n)   { EACH_PAGE(n) (void)p[i]; }
TOUCH touch_cold(volatile char *p, long n)     { EACH_PAGE(n) (void)p[n - page - i]; }
TOUCH touch_bursts(volatile char *p, long n)   { EACH_PAGE(n) p[i] = 5; }
TOUCH touch_quiet(volatile char *p, long n)    { EACH_PAGE(n) p[i] = 6; }

static void need(int ok, const char *what) {
    if (!ok) { perror(what); exit(1); }
}

static char *map(long bytes, int fd) {
    char *p = fd < 0 ? mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                     : mmap(0, bytes, PROT_READ, MAP_SHARED, fd, 0);
    need(p != MAP_FAILED, "mmap");
    return p;
}

static char *block(void) { /* one anonymous block, resident from the first call on */
    static char *p;
    return p ? p : (p = memset(map(BLOCK, -1), 1, BLOCK));
}

static int file(void) { /* one file of BLOCK bytes, clean and in the page cache */
    static int fd = -1;
    static char chunk[4096], path[4096];
    if (fd >= 0) return fd;
    const char *dir = getenv("TMPDIR");
    if (!dir || !*dir) { fputs("faults: set TMPDIR to a directory\n", stderr); exit(2); }
    snprintf(path, sizeof path, "%s/faults-XXXXXX", dir);
    need((fd = mkstemp(path)) >= 0, path);
    unlink(path);
    memset(chunk, 1, sizeof chunk);
    for (long done = 0; done < BLOCK; done += sizeof chunk)
        need(write(fd, chunk, sizeof chunk) == sizeof chunk, "write");
    need(fsync(fd) == 0, "fsync"); /* dirty pages cannot be evicted */
    return fd;
}

static void growth(long tick) { /* 20 MB/s, never freed; quiet once at the limit */
    if (tick * MB >= GROWTH_LIMIT) return;
    char *p = malloc(MB);
    need(p != NULL, "malloc");
    touch_growth(p, MB);
}

static void churn(long tick) { /* above 32 MB, glibc maps and unmaps the block every time */
    char *p = malloc(40 * MB);
    need(p != NULL, "malloc");
    touch_churn(p, 4 * MB);
    free(p);
}

static void dontneed(long tick) { /* as an allocator that gives free pages back */
    madvise(block(), 4 * MB, MADV_DONTNEED);
    touch_dontneed(block(), 4 * MB);
}

static void cow(long tick) { /* the parent writes while a child shares its pages */
    char *p = block();
    int ends[2];
    need(pipe(ends) == 0, "pipe");
    pid_t child = fork();
    need(child >= 0, "fork");
    if (child == 0) { close(ends[1]); _exit(read(ends[0], p, 1)); } /* waits for the close below */
    touch_cow(p, 4 * MB);
    close(ends[0]), close(ends[1]);
    waitpid(child, NULL, 0);
}

static void cached(long tick) { /* map a file that is in the page cache, again and again */
    static char *p;
    if (p) munmap(p, BLOCK);
    touch_cached(p = map(BLOCK, file()), BLOCK);
}

static void cold(long tick) { /* evict our own file, then read 128 pages without readahead */
    static char *p;
    if (p) munmap(p, BLOCK);
    posix_fadvise(file(), 0, 0, POSIX_FADV_DONTNEED);
    madvise(p = map(BLOCK, file()), BLOCK, MADV_RANDOM);
    touch_cold(p, 128 * page);
}

static void bursts(long tick) { /* 34 faults every 3 s: the look of NUMA hint faults, not their cause */
    if (tick % (3 * TICKS_PER_SECOND) == 0) madvise(block(), 34 * page, MADV_DONTNEED);
    touch_bursts(block(), 34 * page);
}

static void quiet(long tick) { touch_quiet(block(), BLOCK); }

static const struct { const char *name; void (*step)(long); } kinds[] = {
    {"growth", growth}, {"churn", churn}, {"dontneed", dontneed}, {"cow", cow},
    {"cached", cached}, {"cold", cold},   {"bursts", bursts},     {"quiet", quiet}, {NULL, NULL},
};

static double now(void) {
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    int k = 0;
    while (argc == 3 && kinds[k].name && strcmp(kinds[k].name, argv[1])) k++;
    if (argc != 3 || !kinds[k].name || !(atof(argv[2]) > 0)) {
        fputs("usage: faults growth|churn|dontneed|cow|cached|cold|bursts|quiet SECONDS\n", stderr);
        return 2;
    }
    page = sysconf(_SC_PAGESIZE);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); /* this process only: one fault per small page */
    double start = now(), end = start + atof(argv[2]);
    long tick = 0;
    while (now() < end) {
        kinds[k].step(tick++);
        double wait = start + (double)tick / TICKS_PER_SECOND - now();
        if (wait > 0) usleep(wait * 1e6);
    }
    struct rusage self, children;
    getrusage(RUSAGE_SELF, &self);
    getrusage(RUSAGE_CHILDREN, &children);
    printf("{\"kind\": \"%s\", \"steps\": %ld, \"minflt\": %ld, \"majflt\": %ld, \"cminflt\": %ld, "
           "\"maxrss_kb\": %ld}\n",
           kinds[k].name, tick, self.ru_minflt, self.ru_majflt, children.ru_minflt, self.ru_maxrss);
    return 0;
}

/* Each test program waits for a line on its input, then faults on the lines that are marked. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE 4096L
#define APART __attribute__((noipa))

APART static char *fresh(long pages) {
    return (char *)mmap(0, pages * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static inline void await_start(void) {
    char byte;
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    if (write(1, "\n", 1) != 1 || read(0, &byte, 1) != 1) exit(1);
}

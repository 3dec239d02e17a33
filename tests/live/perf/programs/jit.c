/* Runs generated code at a fixed address, once for each line of input. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CODE ((char *)0x10000000)
#define LOOP "\x48\xff\xcf\x75\xfb" /* dec %rdi; jnz back */
#define ENTER "\x55\x48\x89\xe5"    /* push %rbp; mov %rsp,%rbp */
#define PUT(offset, bytes) memcpy(CODE + offset, bytes, sizeof bytes - 1)

enum { FRAMED = 0, FRAMELESS = 0x40, CALLER = 0x80, TRAMPOLINE = 0xc0 };
typedef void Function(long rounds, void *callee);

__attribute__((noipa)) void native(long rounds) {
    while (rounds--) __asm__ volatile("");
}

__attribute__((noipa)) void enter(int offset, void *callee) {
    ((Function *)(CODE + offset))(500000000, callee);
    __asm__ volatile("");
}

int main(int count, char **arguments) {
    const char *mode = arguments[1];
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
    mmap(CODE, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, flags, -1, 0);
    PUT(FRAMED, ENTER LOOP "\x5d\xc3");
    PUT(FRAMELESS, LOOP "\xc3");
    PUT(CALLER, ENTER "\xff\xd6\x5d\xc3");                       /* calls %rsi */
    PUT(TRAMPOLINE, "\x48\x83\xec\x08\xff\xd6\x48\x83\xc4\x08\xc3"); /* as Python 3.12's */
    write(1, "\n", 1);
    while (getchar() == '\n') {
        if (!strcmp(mode, "exec")) {
            execl(arguments[0], arguments[0], "framed", NULL);
        } else if (!strcmp(mode, "fork")) {
            if (!fork()) {
                enter(FRAMED, NULL);
                _exit(0);
            }
            wait(NULL);
        } else if (!strcmp(mode, "trampoline")) {
            enter(TRAMPOLINE, native);
        } else {
            enter(CALLER, CODE + (strcmp(mode, "framed") ? FRAMELESS : FRAMED));
        }
        write(1, "\n", 1);
    }
}

/* An LD_PRELOAD library that reports the start and exit of each program in a build to ctview.
 *
 * A message is one connection to an abstract Unix socket. Each field ends in a zero byte, and
 * job_log.py reads them. The library writes no file, keeps no descriptor and replaces no function.
 * It is not linked against libc, so that it also loads into programs that bring their own.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>
#ifndef __GLIBC__
#error only glibc passes the arguments of the program to a library constructor
#endif
#pragma weak syscall
#pragma weak on_exit
#pragma weak __errno_location

/* Only these tools report their exit. Another program may have installed a seccomp filter by then.
 * A name is compared without its target prefix and its trailing digits: "f" stands for f951. */
static const char known_tools[] =
    " cc c++ gcc g++ xgcc xg++ gfortran cc1plus f lto collect clang clang++ flang nvcc icx icpx"
    " ifx as ld ld.bfd ld.gold gold lld mold ar ranlib make gmake ninja cmake ccache bash perl"
    " python ";

struct message {
    long socket; /* negative once sending has failed */
    size_t used;
    char buffer[4000];
};

static struct {
    long pid, user, length;
    struct sockaddr_un address;
} log_to;

/* Returns what follows the prefix, or null if the text does not start with it. */
static const char *after(const char *text, const char *prefix) {
    while (*prefix)
        if (*text++ != *prefix++) return 0;
    return text;
}

/* Reads a number, and steps over the character after it. */
static long take_number(const char **text) {
    long number = 0;
    while (**text >= '0' && **text <= '9') number = 10 * number + *(*text)++ - '0';
    if (**text) ++*text;
    return number;
}

/* Returns the number after `label` or `fallback` in /proc/self/status: 0 if there is none, and -1
 * if the file cannot be opened. */
static long from_status(char *buffer, size_t size, const char *label, const char *fallback) {
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY | O_CLOEXEC);
    if (file < 0) return -1;
    long length = syscall(SYS_read, file, buffer, size - 1), number = 0;
    syscall(SYS_close, file);
    buffer[length < 0 ? 0 : length] = 0;
    for (const char *at = buffer; *at; at++) {
        const char *value = *at == '\n' ? after(at + 1, label) : 0;
        if (!value && fallback && *at == '\n') value = after(at + 1, fallback);
        if (!value) continue;
        while (*value == ' ' || *value == '\t') value++;
        number = take_number(&value);
    }
    return number;
}

static void hang_up(struct message *message) {
    if (message->socket >= 0) syscall(SYS_close, message->socket);
    message->socket = -1;
}

/* Sends the buffer. It waits only if the socket is full, and gives up after a second. */
static void flush(struct message *message) {
    for (size_t sent = 0; message->socket >= 0 && sent < message->used;) {
        long count = syscall(SYS_sendto, message->socket, message->buffer + sent,
                             message->used - sent, MSG_NOSIGNAL, 0L, 0L);
        if (count > 0) {
            sent += count;
            continue;
        }
        struct { int file; short events, results; } writable = {message->socket, 4, 0};
        struct timespec patience = {1, 0};
        if (errno != EAGAIN || syscall(SYS_ppoll, &writable, 1L, &patience, 0L, 0L) <= 0)
            hang_up(message);
    }
    message->used = 0;
}

static void put_byte(struct message *message, char byte) {
    if (message->used == sizeof message->buffer) flush(message);
    message->buffer[message->used++] = byte;
}

static void put_text(struct message *message, const char *text) {
    do put_byte(message, *text);
    while (*text++);
}

/* Writes the number's digits backwards from `end`, and returns a pointer to the first. */
static char *digits(char *end, unsigned long number) {
    do *--end = '0' + number % 10;
    while (number /= 10);
    return end;
}

static void put_number(struct message *message, unsigned long number) {
    char text[24];
    text[23] = 0;
    put_text(message, digits(text + 23, number));
}

static void put_file(struct message *message, const char *path) {
    long file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), count;
    char chunk[512];
    while (file >= 0 && message->socket >= 0 &&
           (count = syscall(SYS_read, file, chunk, sizeof chunk)) > 0)
        for (long n = 0; n < count; n++) put_byte(message, chunk[n] ? chunk[n] : ' ');
    if (file >= 0) syscall(SYS_close, file);
    put_byte(message, 0);
}

static void put_parent(struct message *message) {
    char path[40], *end = path + 32, *start = digits(end, syscall(SYS_getppid)) - 6;
    for (int n = 0; n < 6; n++) start[n] = "/proc/"[n], end[n] = "/stat"[n];
    put_file(message, start);
}

static void put_link(struct message *message, const char *path, char *target, size_t size) {
    long length = syscall(SYS_readlinkat, AT_FDCWD, path, target, size - 1);
    target[length < 0 ? 0 : length] = 0;
    put_text(message, target);
}

static void put_usage(struct message *message, long whose) {
    struct rusage usage;
    if (syscall(SYS_getrusage, whose, &usage)) return hang_up(message);
    put_number(message, usage.ru_minflt);
    put_number(message, usage.ru_majflt);
    put_number(message, usage.ru_utime.tv_sec + usage.ru_stime.tv_sec);
    put_number(message, usage.ru_utime.tv_usec + usage.ru_stime.tv_usec);
}

/* Connects without blocking, and starts a message. Returns 0 on failure. It checks the listener's
 * user ID, because another user could take over the socket's name once ctview has exited. */
static int begin(struct message *message, const char *kind) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    struct timespec now;
    long file = syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    message->socket = file, message->used = 0;
    if (file < 0 || syscall(SYS_connect, file, &log_to.address, log_to.length) ||
        syscall(SYS_getsockopt, file, SOL_SOCKET, SO_PEERCRED, &peer, &size) ||
        peer.uid != log_to.user || syscall(SYS_clock_gettime, CLOCK_BOOTTIME, &now)) {
        hang_up(message);
        return 0;
    }
    put_text(message, kind);
    put_number(message, now.tv_sec);
    put_number(message, now.tv_nsec / 1000);
    return 1;
}

static void finish(struct message *message) {
    put_text(message, "end of message");
    flush(message);
    hang_up(message);
}

static int is_known_tool(char *path) {
    char *name = path, *end = path;
    while (*end) end++;
    while (end > path && ((end[-1] >= '0' && end[-1] <= '9') || end[-1] == '.' || end[-1] == '-'))
        *--end = 0;
    for (char *at = path; at < end; at++)
        if (*at == '/' || *at == '-') name = at + 1;
    for (const char *at = known_tools; *at; at++) {
        const char *rest = *at == ' ' ? after(at + 1, name) : 0;
        if (rest && *rest == ' ') return 1;
    }
    return 0;
}

/* Reading a pipe would take its content away from the program. */
static int is_regular_file(const char *path) {
    struct statx status;
    return !syscall(SYS_statx, AT_FDCWD, path, 0, STATX_TYPE, &status) && S_ISREG(status.stx_mode);
}

static void log_exit(int status, void *unused) {
    int saved_errno = errno;
    struct message message;
    long peak = from_status(message.buffer, sizeof message.buffer, "VmHWM:", 0);
    if (peak >= 0 && begin(&message, "exit")) {
        if (syscall(SYS_getpid) == log_to.pid) {
            put_byte(&message, 0), put_byte(&message, 0);
        } else { /* a fork, such as a subshell, has logged no start */
            put_file(&message, "/proc/self/stat");
            put_parent(&message);
        }
        put_number(&message, status & 255);
        put_number(&message, peak);
        put_usage(&message, RUSAGE_SELF);
        put_usage(&message, RUSAGE_CHILDREN);
        finish(&message);
    }
    errno = saved_errno;
}

/* Reports the program's start. `setting` is USER:FILTERS:SOCKET. Nothing is reported if the process
 * has more seccomp filters than ctview, as one of them might kill it for our system calls. */
static void log_start(const char *setting, int count, char **words, char **variables) {
    struct message message;
    char path[4096];
    log_to.user = take_number(&setting);
    if (take_number(&setting) != from_status(path, sizeof path, "Seccomp_filters:", "Seccomp:"))
        return;
    size_t length = 1;
    while (*setting && length < sizeof log_to.address.sun_path)
        log_to.address.sun_path[length++] = *setting++;
    log_to.address.sun_family = AF_UNIX;
    log_to.length = offsetof(struct sockaddr_un, sun_path) + length;
    log_to.pid = syscall(SYS_getpid);
    if (!begin(&message, "start")) return;
    put_file(&message, "/proc/self/stat");
    put_parent(&message);
    put_link(&message, "/proc/self/cwd", path, sizeof path);
    put_link(&message, "/proc/self/fd/1", path, sizeof path);
    put_link(&message, "/proc/self/exe", path, sizeof path);
    int is_known = is_known_tool(path);
    put_number(&message, count);
    for (int n = 0; n < count; n++) put_text(&message, words[n]);
    for (int n = 0; n < count; n++) {
        if (words[n][0] != '@') continue;
        if (is_known && is_regular_file(words[n] + 1)) put_file(&message, words[n] + 1);
        else put_byte(&message, 0);
    }
    for (; *variables; variables++) put_text(&message, *variables);
    finish(&message);
    if (is_known) on_exit(log_exit, 0);
}

__attribute__((constructor)) static void start(int count, char **words, char **variables) {
    if (!syscall || !on_exit || !__errno_location || !variables) return;
    int saved_errno = errno;
    const char *setting = 0;
    for (char **at = variables; *at && !setting; at++) setting = after(*at, "CTVIEW_JOB_LOG=");
    if (setting) log_start(setting, count, words, variables);
    errno = saved_errno;
}

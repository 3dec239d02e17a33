/* Programs that go wrong if they are stopped, signalled or given another terminal. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static char block[1 << 20];

static void work(long rounds) {
    for (volatile long i = 0; i < rounds; i++);
}

/* Writes without looking at the count, as much real code does. */
static void send_blocks(int descriptor) {
    for (int i = 0; i < 200; i++) {
        memset(block, i, sizeof block);
        if (write(descriptor, block, sizeof block) < 0) _exit(1);
    }
}

static void through_a_socket(void) {
    int ends[2];
    long total = 0, count;
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (!fork()) send_blocks(ends[0]), _exit(0);
    close(ends[0]);
    while ((count = read(ends[1], block, 1 << 16)) > 0) total += count;
    wait(0);
    printf("%ld bytes\n", total);
}

static void random_bytes(void) {
    int file = open("/dev/urandom", O_RDONLY), cut = 0;
    struct iovec span = {block, sizeof block};
    for (int i = 0; i < 40; i++) cut += readv(file, &span, 1) != sizeof block;
    printf("%d short reads\n", cut);
}

static void brief_waits(void) {
    struct io_uring_params settings = {0};
    struct __kernel_timespec limit = {0, 100000};
    struct io_uring_getevents_arg argument = {.ts = (unsigned long)&limit};
    int ring = syscall(SYS_io_uring_setup, 4, &settings), interrupted = 0;
    int flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
    for (int i = 0; i < 1500; i++) {
        work(20000);
        long result = syscall(SYS_io_uring_enter, ring, 0, 1, flags, &argument, sizeof argument);
        interrupted += result < 0 && errno == EINTR;
    }
    printf("%d interrupted waits\n", interrupted);
}

/* Waits for a line for ten seconds, without blocking in read. */
static void ask(const char *way) {
    char line[20] = "default\n";
    int ready;
    puts("Which one?");
    fflush(stdout);
    if (!strcmp(way, "poll")) {
        ready = poll(&(struct pollfd){0, POLLIN}, 1, 10000);
    } else if (!strcmp(way, "select")) {
        fd_set input;
        FD_ZERO(&input);
        FD_SET(0, &input);
        ready = select(1, &input, 0, 0, &(struct timeval){10});
    } else {
        struct epoll_event event = {EPOLLIN};
        int set = epoll_create(1);
        epoll_ctl(set, EPOLL_CTL_ADD, 0, &event);
        ready = epoll_wait(set, &event, 1, 10000);
    }
    if (ready > 0 && !fgets(line, sizeof line, stdin)) _exit(1);
    printf("chose %s", line);
}

int main(int count, char **words) {
    int ends[2];
    if (!strcmp(words[1], "pipe")) send_blocks(1);
    if (!strcmp(words[1], "socket")) through_a_socket();
    if (!strcmp(words[1], "random")) random_bytes();
    if (!strcmp(words[1], "waits")) brief_waits();
    if (!strcmp(words[1], "ask")) ask(words[2]);
    if (!strcmp(words[1], "user")) printf("user %d\n", geteuid());
    if (!strcmp(words[1], "exec")) work(30000000), execv(words[2], words + 2);
    if (!strcmp(words[1], "spin")) while (clock() < CLOCKS_PER_SEC / 2) work(100000);
    if (!strcmp(words[1], "peer") && !pipe(ends) && !close(ends[0]) && write(ends[1], "x", 1) < 0)
        puts("the peer has left");
}

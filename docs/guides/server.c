/* A server that is slow and leaks, with a client thread that keeps it busy. */
#define _GNU_SOURCE
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORKERS = 4, PAGE_BYTES = 256 << 10, SESSION_BYTES = 16 << 10 };

static int requests[2];
static pthread_mutex_t journal_lock = PTHREAD_MUTEX_INITIALIZER;
char *volatile last_session;
volatile unsigned checksum;

static void open_session(int request) {
    char *session = malloc(SESSION_BYTES);
    memset(session, request, SESSION_BYTES);
    last_session = session;
}

static void render(int request) {
    static __thread char page[PAGE_BYTES];
    for (int at = 0; at < PAGE_BYTES; at++) checksum += page[at] += at * request;
}

static void write_journal(void) {
    pthread_mutex_lock(&journal_lock);
    usleep(3000); /* stands for a slow disk */
    pthread_mutex_unlock(&journal_lock);
}

static void *worker(void *number) {
    char name[16];
    snprintf(name, sizeof name, "worker-%ld", (long)number);
    pthread_setname_np(pthread_self(), name);
    for (int request; read(requests[0], &request, sizeof request) > 0;) {
        open_session(request);
        render(request);
        write_journal();
    }
    return 0;
}

int main(void) {
    pthread_t thread;
    if (pipe(requests)) return 1;
    for (long number = 0; number < WORKERS; number++)
        pthread_create(&thread, 0, worker, (void *)number);
    for (int request = 0; request < 30000; request++) {
        if (write(requests[1], &request, sizeof request) < 0) return 1;
        usleep(2000);
    }
}

/* counted MODE: says "ready", waits for a byte, faults in the way that MODE names, prints the minor
 * and major faults that getrusage gives for that time, and exits when stdin closes.
 * With GATES in its environment, it waits at some points for a file to appear in that folder. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static void fault(long pages) {
  long page = sysconf(_SC_PAGESIZE);
  char *block = mmap(0, pages * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memset(block, 1, pages * page);
  munmap(block, pages * page);
}

static void *work(void *rounds) {
  for (long round = 0; round < (long)rounds; round++) {
    fault(500);
    usleep(20000);
  }
  return 0;
}

static void await_gate(const char *name, long microseconds_without_gates) {
  char path[4096];
  if (!getenv("GATES")) return (void)usleep(microseconds_without_gates);
  strcat(strcat(strcpy(path, getenv("GATES")), "/"), name);
  for (int i = 0; i < 6000 && access(path, F_OK); i++) usleep(10000); /* even if the test failed */
}

static void *work_then_wait(void *rounds) {
  work(rounds);
  await_gate("exit", 0);
  return 0;
}

static void *work_then_exit(void *rounds) {
  work(rounds);
  exit(0);
}

static void reap_all(void) {
  while (wait(0) > 0) {}
}

static void threads(void) {
  pthread_t lasting[3], brief;
  for (long i = 0; i < 3; i++) pthread_create(&lasting[i], 0, work_then_wait, (void *)(10 + 10 * i));
  for (int i = 0; i < 20; i++) {
    pthread_create(&brief, 0, work, (void *)1);
    pthread_join(brief, 0);
  }
  for (int i = 0; i < 3; i++) pthread_join(lasting[i], 0);
}

/* Some live for several samples and some for none, and a third have a child of their own. */
static void forks(void) {
  for (int i = 0; i < 400; i++) {
    if (fork() == 0) {
      if (i % 3 == 0) fork();
      fault(100);
      usleep(i % 7 * 15000);
      fault(20);
      reap_all();
      _exit(0);
    }
    if (i >= 20) wait(0);
  }
  reap_all();
}

/* The grandchild outlives its parent. */
static void orphan(long parent_rounds) {
  if (fork() == 0) {
    if (fork() == 0) {
      if (!parent_rounds) setsid();
      work((void *)30);
      await_gate("exit", 300000);
      _exit(0);
    }
    work((void *)parent_rounds);
    _exit(0);
  }
  reap_all();
}

static void usage(long faults[2], int sign) {
  struct rusage self, children;
  getrusage(RUSAGE_SELF, &self);
  getrusage(RUSAGE_CHILDREN, &children);
  faults[0] += sign * (self.ru_minflt + children.ru_minflt);
  faults[1] += sign * (self.ru_majflt + children.ru_majflt);
}

int main(int argc, char **argv) {
  const char *mode = argc > 1 ? argv[1] : "";
#define IS(name) (strcmp(mode, name) == 0)
  long faults[2] = {0, 0};
  pthread_t thread;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  if (argc > 2) prctl(PR_SET_NAME, argv[2]);
  fault(3000);
  if (IS("older-child") && fork() == 0) {
    fault(20000);
    puts("ready"), fflush(stdout);
    getchar();
    work((void *)10);
    _exit(0);
  }
  if (IS("older-child")) reap_all();
  else puts("ready"), fflush(stdout), getchar();
  usage(faults, -1);

  if (IS("threads")) threads();
  if (IS("forks")) forks();
  if (IS("subreaper")) prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (IS("orphan") || IS("subreaper")) orphan(10);
  if (IS("daemon")) orphan(0);
  if (IS("exit")) fault(20000);
  if (IS("leaderless")) pthread_create(&thread, 0, work_then_exit, (void *)20), pthread_exit(0);
  if (IS("ignore")) {
    signal(SIGCHLD, SIG_IGN);
    if (fork() == 0) work((void *)10), await_gate("exit", 300000), _exit(0);
    reap_all();
    signal(SIGCHLD, SIG_DFL);
    await_gate("fork", 200000);
    if (fork() == 0) fault(7000), _exit(0);
    reap_all();
  }

  usage(faults, 1);
  printf("%ld %ld\n", faults[0], faults[1]), fflush(stdout);
  if (!IS("exit")) while (getchar() != EOF) {}
  _exit(0);
}

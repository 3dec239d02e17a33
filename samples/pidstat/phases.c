/* Rests, grows, rests, takes and gives back the same memory over and over, and rests again. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MIB = 1 << 20, TICKS_PER_SECOND = 20 };

static char *touch_new_memory(size_t size) {
  char *block = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED)
    _exit(1);
  madvise(block, size, MADV_NOHUGEPAGE);
  return memset(block, 1, size);
}

static void rest(void) {}

static void grow(void) { touch_new_memory(MIB); }

static void churn(void) { munmap(touch_new_memory(4 * MIB), 4 * MIB); }

static void repeat(void (*step)(void), int seconds) {
  for (int tick = 0; tick < seconds * TICKS_PER_SECOND; tick++) {
    step();
    usleep(1000000 / TICKS_PER_SECOND);
  }
}

int main(void) {
  repeat(rest, 4);
  repeat(grow, 11);
  repeat(rest, 5);
  repeat(churn, 13);
  repeat(rest, 9);
  return 0;
}

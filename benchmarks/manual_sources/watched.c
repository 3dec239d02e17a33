/* Takes page faults for four seconds. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { SIZE = 1 << 20 };

int main(void) {
  for (int tick = 0; tick < 80; tick++) {
    char *block = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (block == MAP_FAILED)
      return 1;
    memset(block, 1, SIZE);
    munmap(block, SIZE);
    usleep(50000);
  }
  return 0;
}

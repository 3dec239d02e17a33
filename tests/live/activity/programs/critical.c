/* Four threads that do all their work in one critical section. */
#include <unistd.h>

int main(void) {
#pragma omp parallel for num_threads(4)
    for (int round = 0; round < 100; round++) {
#pragma omp critical
        usleep(10000);
    }
}

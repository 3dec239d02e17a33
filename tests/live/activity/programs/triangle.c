/* A parallel loop whose iterations grow. The schedule comes from OMP_SCHEDULE. */
#include <stdio.h>

int main(void) {
    double sum = 0;
#pragma omp parallel for schedule(runtime) reduction(+ : sum) num_threads(2)
    for (int row = 0; row < 45000; row++)
        for (int column = 0; column < row; column++) sum += 1.0 / (row + column);
    fprintf(stderr, "%f\n", sum);
}

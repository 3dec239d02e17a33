/* Sums the energy of each frame of a signal. It has two habits that cost time. */
#include <stdio.h>
#include <stdlib.h>

enum { SAMPLES = 10 << 20, FRAMES = 12 };

static float energy(const float *frame, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++)
        sum += frame[i] * frame[i];
    return sum;
}

int main(void) {
    for (int number = 0; number < FRAMES; number++) {
        float *frame = malloc(SAMPLES * sizeof *frame);
        if (!frame) return 1;
        for (int i = 0; i < SAMPLES; i++) frame[i] = (i + number) & 1;
        printf("%.0f\n", energy(frame, SAMPLES));
        free(frame);
    }
}

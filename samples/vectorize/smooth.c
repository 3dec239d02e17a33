/* Smooths a noisy signal. None of its loops is vectorized, and one of them matters most. */
#include <stdio.h>
#include <stdlib.h>

enum { LENGTH = 4096, ROUNDS = 100000 };

static float mix(float left, float middle, float right)
{
    return 0.25f * left + 0.5f * middle + 0.25f * right;
}

__attribute__((noinline)) void add_noise(float *signal, int length)
{
    for (int i = 0; i < length; i++)
        signal[i] = (float)(rand() % 100);
}

/* `out` may overlap `in`. With `restrict` on both, GCC vectorizes this loop at -O2. */
__attribute__((noinline)) void smooth(float *out, const float *in)
{
    for (int i = 1; i <= LENGTH; i++) {
        float value = mix(in[i - 1], in[i], in[i + 1]);
        out[i] = value;
    }
}

__attribute__((noinline)) float peak(const float *signal, float limit)
{
    int i = 1;
    while (i < LENGTH && signal[i] < limit)
        i++;
    return signal[i];
}

int main(void)
{
    static float even[LENGTH + 2], odd[LENGTH + 2];
    float highest = 0;
    add_noise(even, LENGTH + 2);
    for (int round = 0; round < ROUNDS; round++) {
        smooth(odd, even);
        smooth(even, odd);
        if (round % 4 == 0)
            highest = peak(even, 1000);
    }
    printf("%g\n", highest);
    return 0;
}

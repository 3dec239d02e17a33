/* Draws each frame into a new buffer, so every page of every frame takes a fault. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRAMES = 20, FRAME_BYTES = 48 << 20 };

int main(void)
{
    unsigned long brightness = 0;
    for (int frame = 0; frame < FRAMES; frame++) {
        unsigned char *pixels = malloc(FRAME_BYTES);
        if (!pixels)
            return 1;
        memset(pixels, frame, FRAME_BYTES);
        for (size_t at = 0; at < FRAME_BYTES; at += 64)
            brightness += pixels[at];
        free(pixels);
    }
    printf("%lu\n", brightness);
    return 0;
}

// Blurs an image at several radii. Each radius is a kernel of its own, with unrolled loops.
#include "stencil.cuh"

void blur(const float *in, float *out, int width, int height, int radius) {
  dim3 block(16, 16), grid((width + 15) / 16, (height + 15) / 16);
  if (radius <= 2)
    box_blur<2><<<grid, block>>>(in, out, width, height);
  else if (radius <= 5)
    box_blur<5><<<grid, block>>>(in, out, width, height);
  else
    box_blur<8><<<grid, block>>>(in, out, width, height);
}

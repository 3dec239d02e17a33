#pragma once

// The number of cells in a square of this radius, counted ring by ring.
template <int Radius> struct Cells {
  static constexpr int count = 8 * Radius + Cells<Radius - 1>::count;
};
template <> struct Cells<0> {
  static constexpr int count = 1;
};

template <int Radius>
__global__ void box_blur(const float *in, float *out, int width, int height) {
  int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= width || y >= height)
    return;
  float sum = 0;
#pragma unroll
  for (int dy = -Radius; dy <= Radius; dy++)
#pragma unroll
    for (int dx = -Radius; dx <= Radius; dx++)
      sum += in[min(max(y + dy, 0), height - 1) * width + min(max(x + dx, 0), width - 1)];
  out[y * width + x] = sum / Cells<Radius>::count;
}

// A block of two warps adds up one row.
#pragma once

template <class T>
__global__ void row_sums(const T* x, const T* start, T* y, int64_t length) {
  extern __shared__ double of_warps[];
  double sum = 0;
  for (int64_t each = threadIdx.x; each < length; each += blockDim.x) sum += x[blockIdx.x * length + each];
  for (int distance = 16; distance > 0; distance /= 2) sum += __shfl_down_sync(0xffffffff, sum, distance);
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) y[blockIdx.x] = start[blockIdx.x] + of_warps[0] + of_warps[1];
}

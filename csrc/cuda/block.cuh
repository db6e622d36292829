// Kernels as a sequence of phases, each a loop whose iterations are independent.
//
// On the device a block's threads share a phase and then wait for each other. On the host the same
// source runs as plain loops, which is how it is tested without a GPU.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>
#include <vector>

#include "cuda/kernels.hpp"

namespace pyinverse::cuda {

struct Block {
  Index number;
  void* shared;
  bool backwards;  // On the host: a race within a phase shows as a dependence on this.

  template <class Visit>
  PYINVERSE_INLINE void each(int count, Visit visit) const {
#ifdef __CUDA_ARCH__
    for (int i = threadIdx.x; i < count; i += blockDim.x) visit(i);
    __syncthreads();
#else
    for (int i = 0; i < count; ++i) visit(backwards ? count - 1 - i : i);
#endif
  }

  template <class T>
  PYINVERSE_INLINE T* memory() const {
    return static_cast<T*>(shared);
  }
};

constexpr int kPartialSums = 64;

// Leaves Σ term(i) in partial[0], in an order that does not depend on the threads.
template <class Term>
PYINVERSE_INLINE void sum_into(const Block& block, double* partial, Index count, Term term) {
  block.each(kPartialSums, [&](int lane) {
    double sum = 0;
    for (Index i = lane; i < count; i += kPartialSums) sum += term(i);
    partial[lane] = sum;
  });
  block.each(1, [&](int) {
    for (int lane = 1; lane < kPartialSums && lane < count; ++lane) partial[0] += partial[lane];
  });
}

template <class Kernel>
__global__ void __launch_bounds__(256)
    run_blocks(const __grid_constant__ Kernel kernel, Index blocks) {
  extern __shared__ __align__(16) char shared[];
  for (Index number = blockIdx.x; number < blocks; number += gridDim.x) {
    kernel(Block{number, shared, false});
  }
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// `width` is about how many iterations a phase has.
template <class Kernel>
void launch(const Launch& how, Index blocks, Index width, Index shared_bytes,
            const Kernel& kernel) {
  if (shared_bytes > kSharedBytes)
    throw std::invalid_argument("too much shared memory for a block");
  if (blocks == 0) return;
  if (how.host_order) {
    std::vector<double> shared(ceil_div(shared_bytes, sizeof(double)));
    for (Index number = 0; number < blocks; ++number) {
      std::fill(shared.begin(), shared.end(), std::nan(""));
      kernel(Block{how.host_order < 0 ? blocks - 1 - number : number, shared.data(),
                   how.host_order < 0});
    }
    return;
  }
  const int threads = std::min<Index>(256, 32 * ceil_div(width, 32));
  run_blocks<<<std::min<Index>(blocks, 1 << 30), threads, shared_bytes,
               reinterpret_cast<cudaStream_t>(how.stream)>>>(kernel, blocks);
  check(cudaGetLastError());
}

// One thread for each of `count` items.
template <class Item>
struct ForEach {
  static constexpr int kItems = 128;
  Index count;
  Item item;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index first = block.number * kItems;
    block.each(count - first < kItems ? count - first : kItems, [&](int i) { item(first + i); });
  }
};

template <class Item>
void launch_each(const Launch& how, Index count, const Item& item) {
  constexpr int items = ForEach<Item>::kItems;
  launch(how, ceil_div(count, items), items, 0, ForEach<Item>{count, item});
}

}  // namespace pyinverse::cuda

// Kernels as a sequence of phases, each a loop whose iterations are independent.
//
// On the device a block's threads share a phase and then wait for each other. On the host the same
// source runs as plain loops, which is how it is tested without a GPU.
#pragma once

#include <cuda_runtime.h>

#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "common/butterflies.hpp"
#include "cuda/kernels.hpp"

// For loops whose length is not a constant: how far the device's compiler unrolls them.
#ifdef __CUDA_ARCH__
#define PYINVERSE_ROLLED _Pragma("unroll 1")
#define PYINVERSE_UNROLL_8 _Pragma("unroll 8")
#else
#define PYINVERSE_ROLLED
#define PYINVERSE_UNROLL_8
#endif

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

  // The same for a count and a number of threads that are known to the compiler.
  template <int count, int threads, class Visit>
  PYINVERSE_INLINE void each(Visit visit) const {
#ifdef __CUDA_ARCH__
    PYINVERSE_ROLLED
    for (int first = 0; first < count; first += threads) {
      if (count % threads == 0 || first + threadIdx.x < count) visit(first + threadIdx.x);
    }
    __syncthreads();
#else
    each(count, visit);
#endif
  }

  // A phase of write(i, read(i)). A thread reads several items before it writes one, since memory
  // reaches its speed only with many reads under way.
  template <class Read, class Write>
  PYINVERSE_INLINE void transform(int count, Read read, Write write) const {
#ifdef __CUDA_ARCH__
    constexpr int batch = 8;
    for (int first = threadIdx.x; first < count; first += batch * blockDim.x) {
      decltype(read(0)) items[batch];
      PYINVERSE_UNROLL
      for (int j = 0; j < batch; ++j) {
        if (const int i = first + j * blockDim.x; i < count) items[j] = read(i);
      }
      PYINVERSE_UNROLL
      for (int j = 0; j < batch; ++j) {
        if (const int i = first + j * blockDim.x; i < count) write(i, items[j]);
      }
    }
    __syncthreads();
#else
    each(count, [&](int i) { write(i, read(i)); });
#endif
  }

  template <class T>
  PYINVERSE_INLINE T* memory() const {
    return static_cast<T*>(shared);
  }
};

// Divides by a multiplication, which is exact for indices below 2^20.
class Divisor {
 public:
  PYINVERSE_INLINE explicit Divisor(int value) : inverse_(1.0f / value) {}
  PYINVERSE_INLINE int quotient(int i) const { return int((i + 0.5f) * inverse_); }

 private:
  float inverse_;
};

PYINVERSE_INLINE int clamped(Index value, int most) {
  return value < 0 ? 0 : value < most ? int(value) : most;
}

// A complex number that moves in one load or store.
template <class T>
struct alignas(2 * sizeof(T)) Packed {
  Complex<T> value;
};

// Four numbers that move to or from shared memory together.
template <class T>
struct alignas(16) Quad {
  T values[4];

  PYINVERSE_INLINE static Quad& at(T* first) { return *reinterpret_cast<Quad*>(first); }
  PYINVERSE_INLINE T& operator[](int i) { return values[i]; }
};

PYINVERSE_INLINE constexpr int whole_quads(int count) { return (count + 3) / 4 * 4; }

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

// The most threads in a block, and how many blocks a multiprocessor must have registers for.
// A kernel sets its own by deriving from this.
template <int threads, int resident>
struct Occupancy {
  static constexpr int kThreads = threads;
  static constexpr int kResident = resident;
};

template <class Kernel, class = void>
struct OccupancyOf : Occupancy<256, 2> {};
template <class Kernel>
struct OccupancyOf<Kernel, std::void_t<decltype(Kernel::kResident)>>
    : Occupancy<Kernel::kThreads, Kernel::kResident> {};

template <class Kernel>
__global__ void __launch_bounds__(OccupancyOf<Kernel>::kThreads, OccupancyOf<Kernel>::kResident)
    run_block(const __grid_constant__ Kernel kernel) {
  extern __shared__ __align__(16) char shared[];
  kernel(Block{blockIdx.x, shared, false});
}

// Shared memory starts as NaN, and a band of NaN follows it, so that a stray access shows.
template <class Kernel>
void run_on_host(bool backwards, Index blocks, Index shared_bytes, const Kernel& kernel) {
  constexpr unsigned char poison = 0xff;
  constexpr Index band = 1024;
  std::vector<unsigned char> shared(shared_bytes + band, poison);
  for (Index number = 0; number < blocks; ++number) {
    std::fill_n(shared.begin(), shared_bytes, poison);
    kernel(Block{backwards ? blocks - 1 - number : number, shared.data(), backwards});
  }
  if (std::count(shared.end() - band, shared.end(), poison) != band)
    throw std::logic_error("a kernel wrote past its shared memory");
}

inline void check(cudaError_t status) {
  if (status != cudaSuccess)
    throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// `width` is about how many iterations a phase has.
template <class Kernel>
void launch(const Launch& how, Index blocks, Index width, Index shared_bytes,
            const Kernel& kernel) {
  if (shared_bytes > how.shared_bytes)
    throw std::invalid_argument("too much shared memory for a block");
  if (blocks > kMostBlocks) throw std::invalid_argument("too many blocks for one launch");
  if (blocks == 0) return;
  if (how.host_order) return run_on_host(how.host_order < 0, blocks, shared_bytes, kernel);
  if (shared_bytes > kSharedBytes) {
    // All that the card has, so that threads with different needs cannot undo each other's request.
    check(cudaFuncSetAttribute(run_block<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               how.shared_bytes));
  }
  const int threads = std::min<Index>(OccupancyOf<Kernel>::kThreads, 32 * ceil_div(width, 32));
  run_block<<<blocks, threads, shared_bytes, reinterpret_cast<cudaStream_t>(how.stream)>>>(kernel);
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

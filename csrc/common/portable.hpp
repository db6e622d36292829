// Definitions that host and device code share.
#pragma once

#include <cstddef>

#ifdef __CUDACC__
#define PYINVERSE_INLINE __host__ __device__ __forceinline__
#else
#define PYINVERSE_INLINE inline __attribute__((always_inline))
#endif

// Loops over registers must unroll, or their arrays live in memory.
#if defined(__CUDA_ARCH__)
#define PYINVERSE_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__)
#define PYINVERSE_UNROLL
#else
#define PYINVERSE_UNROLL _Pragma("GCC unroll 64")
#endif

namespace pyinverse {

using Index = std::ptrdiff_t;

PYINVERSE_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

}  // namespace pyinverse

// Definitions that host and device code share.
#pragma once

#include <cstddef>

#ifdef __CUDACC__
#define PYINVERSE_INLINE __host__ __device__ __forceinline__
#else
#define PYINVERSE_INLINE inline __attribute__((always_inline))
#endif

// Loops over registers must unroll, or their arrays live in memory.
#define PYINVERSE_UNROLL _Pragma("GCC unroll 64")

namespace pyinverse {

using Index = std::ptrdiff_t;

PYINVERSE_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

}  // namespace pyinverse

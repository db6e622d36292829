// Turns rows of a batch into lanes of vectors and back, so that each lane works on its own row.
#pragma once

#include <algorithm>
#include <cmath>

#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "cpu/simd.hpp"

namespace pyinverse::PYINVERSE_ISA {

// to[i][lane] = from[lane * stride + i] for i < count. Lanes past `rows` repeat the last row.
template <class T>
void to_lanes(const T* from, Index stride, Index rows, Index count, Vector<T>* to) {
  constexpr int lanes = kLanes<T>;
  Index i = 0;
  for (; rows >= lanes && count >= lanes && i < count; i += lanes) {
    i = std::min(i, count - lanes);
    Vector<T> block[lanes];
    PYINVERSE_UNROLL
    for (int lane = 0; lane < lanes; ++lane) block[lane] = load(from + lane * stride + i);
    transpose<T>(block);
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) to[i + j] = block[j];
  }
  for (; i < count; ++i) {
    for (Index lane = 0; lane < lanes; ++lane) {
      to[i][lane] = from[std::min(lane, rows - 1) * stride + i];
    }
  }
}

// The reverse, for the first `rows` lanes.
template <class T>
void from_lanes(const Vector<T>* from, Index count, T* to, Index stride, Index rows) {
  constexpr int lanes = kLanes<T>;
  Index i = 0;
  for (; rows >= lanes && count >= lanes && i < count; i += lanes) {
    i = std::min(i, count - lanes);
    Vector<T> block[lanes];
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) block[j] = from[i + j];
    transpose<T>(block);
    PYINVERSE_UNROLL
    for (int lane = 0; lane < lanes; ++lane) store(to + lane * stride + i, block[lane]);
  }
  for (; i < count; ++i) {
    for (Index lane = 0; lane < std::min<Index>(lanes, rows); ++lane) {
      to[lane * stride + i] = from[i][lane];
    }
  }
}

template <class T>
PYINVERSE_INLINE Vector<T> square_root(Vector<T> v) {
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
  if constexpr (sizeof(T) == 4) return _mm512_maskz_sqrt_ps(-1, v);
  if constexpr (sizeof(T) == 8) return _mm512_maskz_sqrt_pd(-1, v);
#elif VECTOR_BYTES == 32
  if constexpr (sizeof(T) == 4) return _mm256_sqrt_ps(v);
  if constexpr (sizeof(T) == 8) return _mm256_sqrt_pd(v);
#else
  for (int lane = 0; lane < kLanes<T>; ++lane) v[lane] = std::sqrt(v[lane]);
  return v;
#endif
}

template <class V>
PYINVERSE_INLINE V magnitude(V v) {
  return v < 0 ? -v : v;
}

template <class V>
PYINVERSE_INLINE V larger(V a, V b) {
  return a > b ? a : b;
}

template <class T>
PYINVERSE_INLINE bool any_lane(Mask<T> mask) {
  LaneInt<T> any = 0;
  for (int lane = 0; lane < kLanes<T>; ++lane) any |= mask[lane];
  return any;
}

template <int distance>
struct Neighbour {
  static constexpr int source(int lane) { return lane ^ distance; }
};

// Joins the first `span` lanes, in pairs.
template <class T, int span = kLanes<T>, class Join>
PYINVERSE_INLINE T across_lanes(Vector<T> v, Join join) {
  if constexpr (span == 1) {
    return v[0];
  } else {
    const auto numbers = std::make_integer_sequence<int, kLanes<T>>{};
    const Vector<T> others = shuffle<T, Neighbour<span / 2>>(v, v, numbers);
    return across_lanes<T, span / 2>(join(v, others), join);
  }
}

template <class T>
PYINVERSE_INLINE T lane_sum(Vector<T> v) {
  return across_lanes<T>(v, [](Vector<T> a, Vector<T> b) { return a + b; });
}

}  // namespace pyinverse::PYINVERSE_ISA

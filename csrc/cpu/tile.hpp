// Moves tiles between the caller's arrays and a worker's scratch memory.
#pragma once

#include <algorithm>

#include "cpu/kernels.hpp"
#include "cpu/simd.hpp"

namespace pyinverse::PYINVERSE_ISA {

// The part of a continued signal that starts at `corner`.
template <class T>
struct TileSource {
  const T* signal;
  Extent shape, corner;
  Boundary boundary;
  const T *readable, *readable_end;  // The whole batch: an edge may be loaded past its row's end.

  // The row of the signal that the tile's row (r0, r1) reads, or null where that is all zeros.
  PYINVERSE_INLINE const T* row(Index r0, Index r1) const {
    const Index i0 = source_index(corner[0] + r0, shape[0], boundary);
    const Index i1 = source_index(corner[1] + r1, shape[1], boundary);
    return i0 >= 0 && i1 >= 0 ? signal + (i0 * shape[1] + i1) * shape[2] : nullptr;
  }

  // Copies `count` vectors of the tile's row (r0, r1), from `column` on, to every `stride`-th
  // vector of `to`.
  template <int stride>
  PYINVERSE_INLINE void read_row(Index r0, Index r1, Index column, Index count, Vector<T>* to,
                                 FiniteCheck<T>& check) const {
    constexpr Index lanes = kLanes<T>;
    const Vector<T>* const end = to + count * stride;
    if (const T* row = this->row(r0, r1)) {
      const Index length = shape[2];
      const bool zeros = boundary == Boundary::zero;
      Index at = corner[2] + column;
      for (; zeros && to < end && at <= -lanes; at += lanes, to += stride) *to = Vector<T>{};
      for (; to < end && at < 0; at += lanes, to += stride) check.see(*to = edge(row, at));
      const Index whole = std::min((end - to + stride - 1) / stride, (length - at) / lanes);
      _Pragma("GCC unroll 4") for (Index v = 0; v < whole; ++v, at += lanes, to += stride)
          check.see(*to = load(row + at));
      for (; to < end && (at < length || !zeros); at += lanes, to += stride) {
        check.see(*to = edge(row, at));
      }
    }
    for (; to < end; to += stride) *to = opaque_zero();
  }

 private:
  // Hides the value, or the compiler calls memset for the one or two vectors that are usual.
  PYINVERSE_INLINE static Vector<T> opaque_zero() {
    asm("");
    return Vector<T>{};
  }

  PYINVERSE_INLINE Vector<T> edge(const T* row, Index at) const {
    if (boundary != Boundary::zero || readable - row > at || readable_end - row < at + kLanes<T>) {
      return edge_by_lane(row, at);
    }
    return keep_lanes<T>(load(row + at), -at, std::min<Index>(shape[2] - at, kLanes<T>));
  }

  __attribute__((noinline)) Vector<T> edge_by_lane(const T* row, Index at) const {
    Vector<T> v{};
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Index i = source_index(at + lane, shape[2], boundary);
      if (i >= 0) v[lane] = row[i];
    }
    return v;
  }
};

// Where a tile's outputs go.
template <class T>
struct TileTarget {
  T* corner;
  Extent size;
  Index plane_stride, row_stride;

  PYINVERSE_INLINE T* row(Index r0, Index r1) const {
    return corner + r0 * plane_stride + r1 * row_stride;
  }
};

// Copies `count` numbers out of every `stride`-th vector of `from`.
template <int stride, class T>
PYINVERSE_INLINE void write_row(const Vector<T>* from, Index count, T* to, FiniteCheck<T>& check) {
  _Pragma("GCC unroll 4") for (; count >= kLanes<T>;
                               count -= kLanes<T>, from += stride, to += kLanes<T>) {
    check.see(*from);
    store(to, *from);
  }
  if (count <= 0) return;
  check.see(keep_lanes<T>(*from, 0, count));
  store_first(to, *from, count);
}

}  // namespace pyinverse::PYINVERSE_ISA

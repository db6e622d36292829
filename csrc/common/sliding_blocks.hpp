// Shrinkage in sliding blocks: what the CPU and the GPU share. `SlidingBlocks` in
// pyinverse/backends/contract.py defines the result.
#pragma once

#include "common/correlation.hpp"

namespace pyinverse {

// `out` aliases nothing; `pilot` may be `x`.
template <class T>
struct Shrinkage {
  Index rows;
  Extent shape, block, stride;  // On each axis, 1 ≤ stride ≤ block.
  const T* x;                   // (rows, shape), periodic on every axis.
  const T* pilot;               // Likewise, or null to threshold.
  T* out;                       // (rows, shape)
  const double* matrices[3];    // (block, block) for each axis: the DCT-II times a window.
  const double* variances;      // (block)
  double threshold;
  bool keep_mean;
};

// The sample that stands at `position` of a periodic axis.
PYINVERSE_INLINE Index wrapped(Index position, Index length) {
  const Index remainder = position % length;
  return remainder < 0 ? remainder + length : remainder;
}

// Whether a block starts at `position`. Those before 0 are the axis's last blocks, wrapped round,
// and are out of step with the rest unless the stride divides the length.
PYINVERSE_INLINE bool starts_block(Index position, Index length, Index stride) {
  return position < length && wrapped(position, length) % stride == 0;
}

}  // namespace pyinverse

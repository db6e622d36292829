// Shrinkage in sliding blocks: what the CPU and the GPU share. `SlidingBlocks` in
// pyinverse/backends/contract.py defines the result.
#pragma once

#include <cmath>
#include <limits>

#include "common/correlation.hpp"

namespace pyinverse {

// `out` aliases nothing; `pilot` may be `x`.
template <class T, class Entry = double>
struct Shrinkage {
  Index rows;
  Extent shape, block, stride;  // On each axis, 1 ≤ stride ≤ block.
  const T* x;                   // (rows, shape), periodic on every axis.
  const T* pilot;               // Likewise, or null to threshold.
  T* out;                       // (rows, shape)
  const Entry* matrices[3];     // (block, block) for each axis: the DCT-II times a window.
  const double* variances;      // (block)
  double threshold;
  bool keep_mean;
};

// For coefficient k: with a pilot, one over the noise's deviation; without, the threshold.
// Deviations, unlike variances, stay in T's range wherever the data do.
template <class T, class Entry>
PYINVERSE_INLINE T noise_scale(const Shrinkage<T, Entry>& job, Index k) {
  constexpr double largest = std::numeric_limits<T>::max();
  const double deviation = std::sqrt(job.variances[k]);
  const double scale = job.pilot ? 1 / deviation : job.threshold * deviation;
  return scale < largest ? scale : largest;
}

// Of a pilot's coefficient over the noise's deviation. In this form the gain is never subnormal,
// nor NaN when the square overflows.
template <class V>
PYINVERSE_INLINE V wiener_gain(V ratio) {
  return 1 - 1 / (1 + ratio * ratio);
}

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

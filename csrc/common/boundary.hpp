// How a signal continues past its ends.
#pragma once

#include "common/portable.hpp"

namespace pyinverse {

// In the order of BOUNDARIES in pyinverse/backends/contract.py.
enum class Boundary { zero, wrap, reflect, mirror, nearest };

// The sample that stands at `position` of a signal of `length`, or -1 where that is a zero.
PYINVERSE_INLINE Index source_index(Index position, Index length, Boundary boundary) {
  if (position >= 0 && position < length) return position;
  if (boundary == Boundary::zero) return -1;
  if (boundary == Boundary::nearest || length == 1) return position < 0 ? 0 : length - 1;
  const Index period = boundary == Boundary::wrap      ? length
                       : boundary == Boundary::reflect ? 2 * length
                                                       : 2 * length - 2;
  Index phase = position < 0 ? position + period : position;
  if (phase < 0 || phase >= period) phase = (phase % period + period) % period;
  if (phase < length) return phase;
  return boundary == Boundary::reflect ? period - 1 - phase : period - phase;
}

}  // namespace pyinverse

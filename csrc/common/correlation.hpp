// The sliding sum that convolutions and their adjoints reduce to.
#pragma once

#include <array>

#include "common/boundary.hpp"

namespace pyinverse {

using Extent = std::array<Index, 3>;

PYINVERSE_INLINE Index volume(const Extent& e) { return e[0] * e[1] * e[2]; }

// out[i] = Σ_k taps[k] x[i + offset + k] on three axes, with x continued by `boundary`.
// Each block of `step` outputs is computed from a block of `tile` inputs.
struct Correlation {
  Extent in, out, taps, offset, tile, step;
  Boundary boundary;
  bool by_fft;
  bool by_lanes = false;  // Whether each signal is one tile of one row, in a lane of its own.
};

}  // namespace pyinverse

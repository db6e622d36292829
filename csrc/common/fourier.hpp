// The arguments of real Fourier transforms and filters on a periodic grid.
#pragma once

#include "common/correlation.hpp"

namespace pyinverse {

constexpr int kMostChannels = 2;

// Signals of `shape` in the corner of the grid. The rest is read as zeros, and is not written.
template <class T>
struct Corner {
  T* data;
  Extent shape;
  Index signal_stride, plane_stride, line_stride;  // Samples of a line are neighbours.
};

// A contiguous value for each frequency of a real FFT, in SciPy's order.
template <class T>
struct Spectrum {
  T* data;
  bool is_complex;
  Index signal_stride;  // In frequencies. It is zero if all signals share one.
};

// outputs[o] = irfftn(Σ_i gains[o][i] × rfftn(inputs[i])).
//
// With no outputs, rfftn(inputs[0]) goes to gains[0][0]. With no inputs, outputs[0] is its irfftn.
// An output may be an input's own memory.
template <class T>
struct Filtering {
  Index signals;
  int input_count, output_count;
  Corner<T> inputs[kMostChannels], outputs[kMostChannels];
  Spectrum<T> gains[kMostChannels][kMostChannels];
};

}  // namespace pyinverse

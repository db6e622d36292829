// The gather before a transform by cuFFT, and the scatter after it.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block is some rows of the output, or a piece of a long one. It finds each row's source once.
template <class T>
struct CopyWindow : Occupancy<256, 6> {
  static constexpr int kElements = 6144;
  static constexpr int kMostRows = 256;
  Window window;
  Signals<T> signals;
  int columns, rows;
  Index pieces, all_rows;

  CopyWindow(const Window& given, const Signals<T>& data)
      : window(given),
        signals(data),
        columns(clamped(given.out[2], kElements)),
        rows(clamped(kElements / columns, kMostRows)),
        pieces(ceil_div(given.out[2], columns)),
        all_rows(data.batch * given.out[0] * given.out[1]) {}

  Index blocks() const { return ceil_div(all_rows, rows) * pieces; }
  Index shared_bytes() const { return rows * sizeof(Index); }

  PYINVERSE_INLINE Index source(Index place, int axis) const {
    return source_index(place + window.offset[axis], window.in[axis], window.boundary);
  }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Extent &in = window.in, &out = window.out;
    const Index top = block.number / pieces * rows;
    const Index left = block.number % pieces * columns;
    const int height = clamped(all_rows - top, rows);
    const int width = clamped(out[2] - left, columns);
    Index* const starts = block.memory<Index>();
    block.each(height, [&](int r) {
      const Index plane = (top + r) / out[1];
      const Index i0 = source(plane % out[0], 0);
      const Index i1 = source((top + r) % out[1], 1);
      starts[r] = (i0 | i1) < 0 ? -1 : ((plane / out[0] * in[0] + i0) * in[1] + i1) * in[2];
    });
    // A block of several rows has them whole, so its output is contiguous.
    T* const to = signals.out + top * out[2] + left;
    const Divisor by_width(width);
    const auto read = [&](int i) {
      const int r = by_width.quotient(i);
      const Index column = source(left + i - r * width, 2);
      return (starts[r] | column) < 0 ? 0 : signals.x[starts[r] + column];
    };
    block.transform(height * width, read, [&](int i, T value) {
      to[i] = value;
      if (value - value != 0) *signals.failed = 1;
    });
  }
};

}  // namespace pyinverse::cuda

// Correlation by the direct sum. A block is a tile, which stays in shared memory throughout.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// Calls visit(flat index, i0, i1, i2) for each place in a box.
template <class Visit>
PYINVERSE_INLINE void each_in(const Block& block, const Extent& box, Visit visit) {
  const int rows = box[1], columns = box[2];
  const Divisor by_rows(rows), by_columns(columns);
  block.each(volume(box), [&](int i) {
    const int row = by_columns.quotient(i), plane = by_rows.quotient(row);
    visit(i, plane, row - plane * rows, i - row * columns);
  });
}

PYINVERSE_INLINE Extent tile_counts(const Correlation& s) {
  return {ceil_div(s.out[0], s.step[0]), ceil_div(s.out[1], s.step[1]),
          ceil_div(s.out[2], s.step[2])};
}

template <class T>
class Tile {
 public:
  PYINVERSE_INLINE Tile(const Correlation& shape, const Signals<T>& signals, Index number)
      : s_(shape), signals_(signals) {
    const Extent counts = tile_counts(shape);
    for (int axis = 2; axis >= 0; number /= counts[axis--]) {
      corner_[axis] = number % counts[axis] * shape.step[axis];
      const Index left = shape.out[axis] - corner_[axis];
      outputs[axis] = left < shape.step[axis] ? left : shape.step[axis];
    }
    signal_ = number;
  }

  PYINVERSE_INLINE Index filter() const { return signals_.which ? signals_.which[signal_] : 0; }

  PYINVERSE_INLINE T read(int r0, int r1, int r2) const {
    const Index i0 = source_index(corner_[0] + s_.offset[0] + r0, s_.in[0], s_.boundary);
    const Index i1 = source_index(corner_[1] + s_.offset[1] + r1, s_.in[1], s_.boundary);
    const Index i2 = source_index(corner_[2] + s_.offset[2] + r2, s_.in[2], s_.boundary);
    if ((i0 | i1 | i2) < 0) return 0;
    return signals_.x[((signal_ * s_.in[0] + i0) * s_.in[1] + i1) * s_.in[2] + i2];
  }

  PYINVERSE_INLINE void write(int r0, int r1, int r2, T value) const {
    const Index row = (signal_ * s_.out[0] + corner_[0] + r0) * s_.out[1] + corner_[1] + r1;
    signals_.out[row * s_.out[2] + corner_[2] + r2] = value;
    if (value - value != 0) *signals_.failed = 1;
  }

  Extent outputs;

 private:
  const Correlation& s_;
  const Signals<T>& signals_;
  Extent corner_;
  Index signal_;
};

// A thread slides a window of registers over kRun neighbouring outputs, so a tap costs one load.
template <class T>
struct DirectCorrelation {
  static constexpr int kRun = 5;  // Odd, so that neighbouring threads use different banks.
  Correlation shape;
  const T* taps;
  Signals<T> signals;

  PYINVERSE_INLINE Extent padded_tile() const {
    return {shape.tile[0], shape.tile[1], shape.tile[2] + kRun};
  }
  Index shared_bytes() const { return (volume(padded_tile()) + volume(shape.step)) * sizeof(T); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Tile<T> tile(shape, signals, block.number);
    const Extent box = padded_tile(), &outputs = tile.outputs;
    T *const inputs = block.memory<T>(), *const sums = inputs + volume(box);
    each_in(block, box, [&](int i, int r0, int r1, int r2) { inputs[i] = tile.read(r0, r1, r2); });
    const T* own = taps + tile.filter() * volume(shape.taps);
    each_in(block, {outputs[0], outputs[1], ceil_div(outputs[2], kRun)},
            [&](int, int r0, int r1, int run) {
              T total[kRun] = {};
              const T* weights = own;
              for (int k0 = 0; k0 < shape.taps[0]; ++k0) {
                for (int k1 = 0; k1 < shape.taps[1]; ++k1, weights += shape.taps[2]) {
                  add_row(inputs + ((r0 + k0) * box[1] + r1 + k1) * box[2] + run * kRun, weights,
                          total);
                }
              }
              T* to = sums + (r0 * outputs[1] + r1) * outputs[2] + run * kRun;
              PYINVERSE_UNROLL
              for (int j = 0; j < kRun; ++j) {
                if (run * kRun + j < outputs[2]) to[j] = total[j];
              }
            });
    each_in(block, outputs,
            [&](int i, int r0, int r1, int r2) { tile.write(r0, r1, r2, sums[i]); });
  }

  PYINVERSE_INLINE void add_row(const T* row, const T* weights, T* total) const {
    T window[kRun];
    PYINVERSE_UNROLL
    for (int j = 1; j < kRun; ++j) window[j] = row[j - 1];
    for (int k = 0; k < int(shape.taps[2]); ++k) {
      PYINVERSE_UNROLL
      for (int j = 0; j < kRun; ++j) {
        window[j] = j + 1 < kRun ? window[j + 1] : row[k + j];
        total[j] += weights[k] * window[j];
      }
    }
  }
};

}  // namespace pyinverse::cuda

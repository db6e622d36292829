// Dense layers over a tile of chains. A lane is a chain.
#pragma once

#include "cpu/pool.hpp"
#include "cpu/random.hpp"

namespace pyinverse::PYINVERSE_ISA {

// For a loop over several long, independent chains of steps. GCC otherwise leaves them one after
// another, further apart than the processor looks ahead.
#ifdef __clang__
#define PYINVERSE_INTERLEAVED __attribute__((noinline))
#else
#define PYINVERSE_INTERLEAVED \
  __attribute__((noinline, optimize("schedule-insns", "sched-pressure")))
#endif

// A tile holds two vectors for each element: twelve sums then fill the registers.
constexpr int kTileVectors = 2;
constexpr int kPanelRows = 6;

// One tile's inputs to a layer, and the place for its outputs.
template <class T>
struct Column {
  const Vector<T>* in;
  Vector<T>* out;
};

template <class T, int rows>
PYINVERSE_INLINE void apply_panel(const Layer<T>& layer, Index row, Index first_input,
                                  const Column<T>& column) {
  const Index inputs = layer.inputs;
  const T* weights = layer.weights + row * inputs;
  const Vector<T>* in = column.in;
  Vector<T> sums[rows][kTileVectors];
  PYINVERSE_UNROLL
  for (int r = 0; r < rows; ++r) {
    sums[r][0] = sums[r][1] = broadcast(layer.bias ? layer.bias[row + r] : T(0));
  }
  _Pragma("GCC unroll 2") for (Index k = first_input; k < inputs; ++k) {
    __builtin_prefetch(weights + rows * (inputs + k));  // A wide layer's next panel is far away.
    const Vector<T> x0 = in[2 * k], x1 = in[2 * k + 1];
    PYINVERSE_UNROLL
    for (int r = 0; r < rows; ++r) {
      const Vector<T> weight = broadcast(weights[r * inputs + k]);
      sums[r][0] += weight * x0;
      sums[r][1] += weight * x1;
    }
  }
  const bool is_relu = layer.activation == kRelu;
  Vector<T>* out = column.out + kTileVectors * row;
  PYINVERSE_UNROLL
  for (int i = 0; i < kTileVectors * rows; ++i) {
    const Vector<T> sum = sums[i / kTileVectors][i % kTileVectors];
    out[i] = is_relu ? activate<T, Bits<T>>(sum, kRelu) : sum;
  }
}

template <class T, Activation activation>
PYINVERSE_INTERLEAVED void activate_all(Vector<T>* values, Index count) {
  constexpr int together = 2 * kTileVectors;
  for (Index i = 0; i < count; i += together) {
    // A last element without a partner is taken twice.
    Vector<T>* const other = values + std::min(i + kTileVectors, count - kTileVectors);
    Vector<T> own[together] = {values[i], values[i + 1], other[0], other[1]};
    PYINVERSE_UNROLL
    for (int j = 0; j < together; ++j) own[j] = activate<T, Bits<T>>(own[j], activation);
    values[i] = own[0], values[i + 1] = own[1], other[0] = own[2], other[1] = own[3];
  }
}

// Computes the outputs from `begin` up to `end`. The columns share each panel of weights while it
// is in cache. With `upper`, the weights below the diagonal are zero and are skipped.
template <class T>
__attribute__((noinline)) void apply_layer(const Layer<T> layer, Index begin, Index end,
                                           const Column<T>* columns, Index count,
                                           bool upper = false) {
  for (Index row = begin, rows; row < end; row += rows) {
    const Index left = end - row, first = upper ? row : 0;
    rows = left >= kPanelRows && left != 8 ? kPanelRows : left >= 4 ? 4 : 1;
    for (Index c = 0; c < count; ++c) {
      if (rows == kPanelRows) apply_panel<T, kPanelRows>(layer, row, first, columns[c]);
      if (rows == 4) apply_panel<T, 4>(layer, row, first, columns[c]);
      if (rows == 1) apply_panel<T, 1>(layer, row, first, columns[c]);
    }
  }
  for (Index c = 0; c < count; ++c) {
    Vector<T>* out = columns[c].out + kTileVectors * begin;
    if (layer.activation == kTanh) activate_all<T, kTanh>(out, kTileVectors * (end - begin));
    if (layer.activation == kSilu) activate_all<T, kSilu>(out, kTileVectors * (end - begin));
  }
}

// The same for all outputs, with the threads sharing them: each weight is then read from memory
// once for all the columns.
template <class T>
void apply_wide_layer(const Layer<T>& layer, const Column<T>* columns, Index count,
                      const Threads& threads) {
  constexpr Index kBandRows = 8 * kPanelRows, kCachedInputBytes = 256 << 10;
  const Index input_bytes = layer.inputs * kTileVectors * VECTOR_BYTES;
  const Index together = std::clamp<Index>(kCachedInputBytes / input_bytes, 1, count);
  const Index bands = ceil_div(layer.outputs, kBandRows), sets = ceil_div(count, together);
  const double nanoseconds = 0.3 * std::min(kBandRows, layer.outputs) * layer.inputs * together;
  parallel_each(threads, bands * sets, nanoseconds, [&](Index item) {
    const Index row = item / sets * kBandRows, first = item % sets * together;
    apply_layer(layer, row, std::min(row + kBandRows, layer.outputs), columns + first,
                std::min(together, count - first));
  });
}

template <class T>
bool is_upper(const Layer<T>& layer) {
  for (Index row = 1; row < layer.outputs; ++row) {
    const T* weights = layer.weights + row * layer.inputs;
    if (std::any_of(weights, weights + row, [](T w) { return w != 0; })) return false;
  }
  return true;
}

}  // namespace pyinverse::PYINVERSE_ISA

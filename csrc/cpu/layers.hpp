// Dense layers over a tile of chains. A lane is a chain.
#pragma once

#include "cpu/random.hpp"

namespace pyinverse::PYINVERSE_ISA {

// A tile holds two vectors for each element: twelve sums then fill the registers.
constexpr int kTileVectors = 2;
constexpr int kPanelRows = 6;

template <class T, int rows>
PYINVERSE_INLINE void apply_panel(const Layer<T>& layer, Index row, Index first_input,
                                  const Vector<T>* in, Vector<T>* out) {
  const Index inputs = layer.inputs;
  const T* weights = layer.weights + row * inputs;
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
  PYINVERSE_UNROLL
  for (int r = 0; r < rows; ++r) {
    out[2 * (row + r)] = sums[r][0];
    out[2 * (row + r) + 1] = sums[r][1];
  }
}

template <class T, Activation activation>
void activate_all(Vector<T>* values, Index count) {
  for (Index i = 0; i < count; ++i) values[i] = activate<T, Bits<T>>(values[i], activation);
}

// With `upper`, the weights below the diagonal are zero and are skipped.
template <class T>
void apply_layer(const Layer<T>& layer, const Vector<T>* in, Vector<T>* out, bool upper = false) {
  Index row = 0;
  for (; row + kPanelRows <= layer.outputs; row += kPanelRows) {
    apply_panel<T, kPanelRows>(layer, row, upper ? row : 0, in, out);
  }
  for (; row + 4 <= layer.outputs; row += 4)
    apply_panel<T, 4>(layer, row, upper ? row : 0, in, out);
  for (; row < layer.outputs; ++row) apply_panel<T, 1>(layer, row, upper ? row : 0, in, out);
  const Index count = kTileVectors * layer.outputs;
  if (layer.activation == kRelu) activate_all<T, kRelu>(out, count);
  if (layer.activation == kTanh) activate_all<T, kTanh>(out, count);
  if (layer.activation == kSilu) activate_all<T, kSilu>(out, count);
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

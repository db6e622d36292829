// The arithmetic of a MALA step, and the arrays of the kernels that take many.
// pyinverse/backends/contract.py describes the same from Python's side.
#pragma once

#include "common/philox.hpp"

namespace pyinverse {

enum Activation { kLinear, kRelu, kTanh, kSilu };
enum Rule { kSimpson, kTrapezoid, kPaper };

constexpr int kMostLayers = 16;

template <class T>
struct Layer {
  const T *weights, *bias;  // (outputs, inputs) and (outputs), or no bias
  Index inputs, outputs;
  Activation activation;
};

// The chains at the start of one step.
template <class T>
struct Step {
  Index chains, n;
  const T *position, *gradient, *scale;  // (chains, n)
  const std::int64_t* numbers;           // (chains): each chain's number in the stream
  std::uint64_t key;
  std::uint32_t step;
};

// Chain c's log density has the gradient slope - curvature * position + network(centre + position).
template <class T>
struct Sweep {
  Index chains, n;
  T* position;  // (chains, n), as are the next four
  const T *centre, *slope, *curvature, *scale;
  const std::int64_t* numbers;  // (chains): each chain's number in the stream
  Layer<T> layers[kMostLayers];
  int depth;
  Rule rule;
  T prior_curvature;  // The prior's share of `curvature`, which the paper's rule holds still.
  std::uint64_t key;
  Index first_step, steps;
  Layer<T> readout;   // What is summed and drawn is this times the position; null for nothing.
  T *sums, *squares;  // (chains, n)
  T* draws;           // (chains, steps / thin, n), or null
  Index thin;         // Only every such step is summed and drawn.
  T* tallies;  // (chains, 2): sums of the acceptance probability, and of capped_square(correction)
};

template <class T, class V>
PYINVERSE_INLINE V langevin_proposal(V position, V gradient, V scale, V noise) {
  return position + scale * (T(0.5) * scale * gradient + noise);
}

// The trapezoid rule for the ratio of densities cancels most of the ratio of proposals. The log
// acceptance ratio is the sum of this over the elements, plus a correction to that rule.
template <class T, class V>
PYINVERSE_INLINE V log_ratio_term(V gradient, V proposed_gradient, V scale) {
  return T(0.125) * (scale * (gradient - proposed_gradient)) *
         (scale * (gradient + proposed_gradient));
}

template <class T, class V>
PYINVERSE_INLINE V simpson_term(V start, V middle, V end, V move) {
  return T(2.0 / 3) * (middle - T(0.5) * (start + end)) * move;
}

// The square of the gap between two rules, capped so that one wild proposal does not swamp a mean.
template <class T, class V>
PYINVERSE_INLINE V capped_square(V correction) {
  const V square = correction * correction;
  return square < T(4) ? square : V{} + T(4);
}

// Zero where the ratio is not finite.
template <class T, class Bits, class V>
PYINVERSE_INLINE V acceptance_probability(V log_ratio) {
  const V probability = exponential<T, Bits>(log_ratio < 0 ? log_ratio : V{});
  return log_ratio - log_ratio == 0 ? probability : V{};
}

template <class T, class Bits, class V>
PYINVERSE_INLINE V activate(V x, Activation activation) {
  switch (activation) {
    case kRelu:
      return x < 0 ? V{} : x;
    case kTanh:
      return T(1) - T(2) / (exponential<T, Bits>(x + x) + T(1));
    case kSilu:
      return x / (exponential<T, Bits>(-x) + T(1));
    default:
      return x;
  }
}

template <class T>
using ScalarBits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;

}  // namespace pyinverse

// MALA steps, on the CPU's random stream.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// Elements 4 * quad and on of one chain.
template <class T>
PYINVERSE_INLINE void propose_quad(std::uint64_t key, std::uint32_t step, std::uint32_t chain,
                                   Index quad, Index n, const T* position, const T* gradient,
                                   const T* scale, T* proposal) {
  float normals[4];
  four_normals<ScalarOps>(key, std::uint32_t(quad), step, chain, normals);
  PYINVERSE_UNROLL
  for (int j = 0; j < 4; ++j) {
    const Index i = 4 * quad + j;
    if (i < n)
      proposal[i] = langevin_proposal<T>(position[i], gradient[i], scale[i], T(normals[j]));
  }
}

template <class T>
struct Propose {
  Step<T> s;
  T* proposal;

  PYINVERSE_INLINE void operator()(Index item) const {
    const Index quads = ceil_div(s.n, 4), chain = item / quads, at = chain * s.n;
    propose_quad(s.key, s.step, s.numbers[chain], item % quads, s.n, s.position + at,
                 s.gradient + at, s.scale + at, proposal + at);
  }
};

// A block is a chain.
template <class T>
struct Accept {
  Step<T> s;
  const T *proposed_gradient, *correction;
  T* probability;
  bool* accepted;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index c = block.number, at = c * s.n;
    double* const sum = block.memory<double>();
    sum_into(block, sum, s.n, [&](Index i) {
      return log_ratio_term<T>(s.gradient[at + i], proposed_gradient[at + i], s.scale[at + i]);
    });
    block.each(1, [&](int) {
      probability[c] = acceptance_probability<T, ScalarBits<T>>(T(*sum + correction[c]));
      accepted[c] = acceptance_uniform<ScalarOps>(s.key, s.step, std::uint32_t(s.numbers[c])) <=
                    probability[c];
    });
  }
};

// A block is a chain, which stays in shared memory for all its steps. A thread is an element, or a
// unit of a layer.
template <class T>
struct FusedSweep {
  enum Array {
    kPosition,
    kGradient,
    kScore,
    kProposal,
    kNewGradient,
    kNewScore,
    kMiddle,
    kInput,
    kSums,
    kSquares,
    kArrays
  };
  // Doubles: two sets of partial sums, the two tallies and the verdict.
  static constexpr int kScalars = 2 * kPartialSums + 4;
  Sweep<T> s;
  int widest;

  Index shared_bytes() const {
    return kScalars * sizeof(double) + (kArrays * s.n + 2 * widest) * sizeof(T);
  }

  PYINVERSE_INLINE T* array(const Block& block, int which) const {
    return reinterpret_cast<T*>(block.memory<double>() + kScalars) + which * s.n;
  }

  PYINVERSE_INLINE static T unit(const Layer<T>& layer, const T* in, int j) {
    T sum = layer.bias ? layer.bias[j] : 0;
    for (int k = 0; k < int(layer.inputs); ++k) sum += layer.weights[k * layer.outputs + j] * in[k];
    return activate<T, ScalarBits<T>>(sum, layer.activation);
  }

  // The network half way between a and b.
  PYINVERSE_INLINE void evaluate(const Block& block, const T* a, const T* b, T* score) const {
    if (!s.depth) return;
    T* in = array(block, kInput);
    block.each(s.n,
               [&](int i) { in[i] = s.centre[block.number * s.n + i] + T(0.5) * (a[i] + b[i]); });
    for (int l = 0; l < s.depth; ++l) {
      T* out = l == s.depth - 1 ? score : array(block, kArrays) + l % 2 * widest;
      block.each(s.layers[l].outputs, [&](int j) { out[j] = unit(s.layers[l], in, j); });
      in = out;
    }
  }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index at = block.number * s.n;
    T *const position = array(block, kPosition), *const score = array(block, kScore);
    double* const tallies = block.memory<double>() + 2 * kPartialSums;
    block.each(s.n, [&](int i) {
      for (int which = 0; which < kArrays; ++which) array(block, which)[i] = 0;
      position[i] = s.position[at + i];
      if (i == 0) tallies[0] = tallies[1] = 0;
    });
    evaluate(block, position, position, score);
    block.each(s.n, [&](int i) {
      array(block, kGradient)[i] = s.slope[at + i] - s.curvature[at + i] * position[i] + score[i];
    });
    for (Index step = 0; step < s.steps; ++step) {
      take_step(block, s.first_step + step, tallies);
      if (s.readout.weights && (step + 1) % s.thin == 0) record(block, step / s.thin);
    }
    block.each(s.n, [&](int i) {
      s.position[at + i] = position[i];
      if (i == 0)
        s.tallies[2 * block.number] = tallies[0], s.tallies[2 * block.number + 1] = tallies[1];
      if (s.readout.weights)
        s.sums[at + i] = array(block, kSums)[i], s.squares[at + i] = array(block, kSquares)[i];
    });
  }

  PYINVERSE_INLINE void take_step(const Block& block, std::uint32_t step, double* tallies) const {
    const Index at = block.number * s.n;
    const std::uint32_t chain = s.numbers[block.number];
    const T *const scale = s.scale + at, *const curvature = s.curvature + at;
    T *const position = array(block, kPosition), *const proposal = array(block, kProposal);
    T *const gradient = array(block, kGradient), *const new_gradient = array(block, kNewGradient);
    T *const score = array(block, kScore), *const new_score = array(block, kNewScore);
    double *const ratio = block.memory<double>(), *const correction = ratio + kPartialSums;
    const bool simpson = s.depth && s.rule == kSimpson, paper = s.depth && s.rule == kPaper;

    block.each(ceil_div(s.n, 4), [&](int quad) {
      propose_quad(s.key, step, chain, quad, s.n, position, gradient, scale, proposal);
    });
    evaluate(block, proposal, proposal, new_score);
    sum_into(block, ratio, s.n, [&](Index i) {
      T seen = new_gradient[i] = s.slope[at + i] - curvature[i] * proposal[i] + new_score[i];
      if (paper)
        seen = gradient[i] - (curvature[i] - s.prior_curvature) * (proposal[i] - position[i]);
      return log_ratio_term<T>(gradient[i], seen, scale[i]);
    });
    if (simpson) {
      T* const middle = array(block, kMiddle);
      evaluate(block, position, proposal, middle);
      sum_into(block, correction, s.n, [&](Index i) {
        return simpson_term<T>(score[i], middle[i], new_score[i], proposal[i] - position[i]);
      });
    }
    block.each(1, [&](int) {
      const T gap = simpson ? *correction : 0;
      const T probability = acceptance_probability<T, ScalarBits<T>>(T(*ratio) + gap);
      tallies[0] += probability;
      tallies[1] += capped_square<T>(gap);
      tallies[2] = acceptance_uniform<ScalarOps>(s.key, step, chain) <= probability;
    });
    block.each(s.n, [&](int i) {
      if (tallies[2])
        position[i] = proposal[i], gradient[i] = new_gradient[i], score[i] = new_score[i];
    });
  }

  PYINVERSE_INLINE void record(const Block& block, Index draw) const {
    block.each(s.n, [&](int i) {
      const T value = unit(s.readout, array(block, kPosition), i);
      array(block, kSums)[i] += value;
      array(block, kSquares)[i] += value * value;
      if (s.draws) s.draws[(block.number * (s.steps / s.thin) + draw) * s.n + i] = value;
    });
  }
};

}  // namespace pyinverse::cuda

// The two halves of a MALA step for any target, on the CPU's random stream.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A thread is four elements of one chain.
template <class T>
struct Propose {
  Step<T> s;
  T* proposal;

  PYINVERSE_INLINE void operator()(Index item) const {
    const Index quads = ceil_div(s.n, 4), chain = item / quads, quad = item % quads;
    float normals[4];
    four_normals<ScalarOps>(s.key, std::uint32_t(quad), s.step, std::uint32_t(s.numbers[chain]),
                            normals);
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) {
      const Index i = chain * s.n + 4 * quad + j;
      if (4 * quad + j < s.n)
        proposal[i] = langevin_proposal<T>(s.position[i], s.gradient[i], s.scale[i], T(normals[j]));
    }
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

}  // namespace pyinverse::cuda

// The two halves of one MALA step, for targets that Python evaluates in between.
#pragma once

#include "cpu/pool.hpp"
#include "cpu/random.hpp"

namespace pyinverse::PYINVERSE_ISA {

// A lane is four elements of a chain, so short chains and long ones both fill the vectors.
template <class T>
void propose_all(const Step<T>& s, T* proposal, const Threads& threads) {
  constexpr int lanes = kLanes<float>;
  const Index row_blocks = ceil_div(s.n, 4), blocks = s.chains * row_blocks;
  parallel_each(threads, ceil_div(blocks, lanes), 60, [&](Index item) {
    const Index count = std::min<Index>(lanes, blocks - item * lanes);
    Index chain = item * lanes / row_blocks, block = item * lanes % row_blocks;
    Index at = chain * s.n + 4 * block, used[lanes];
    VectorOps::Word block_numbers{}, chain_numbers{};
    for (Index lane = 0; lane < count; ++lane) {
      block_numbers[lane] = block;
      chain_numbers[lane] = s.numbers[chain];
      used[lane] = std::min<Index>(4, s.n - 4 * block);
      if (++block == row_blocks) block = 0, ++chain;
    }
    Vector<float> normals[4];
    four_normals<VectorOps>(s.key, block_numbers, s.step, chain_numbers, normals);
    for (Index lane = 0; lane < count; ++lane) {
      for (Index j = 0; j < used[lane]; ++j, ++at) {
        proposal[at] =
            langevin_proposal<T>(s.position[at], s.gradient[at], s.scale[at], T(normals[j][lane]));
      }
    }
  });
}

template <class T>
void accept_all(const Step<T>& s, const T* proposed_gradient, const T* correction, T* probability,
                bool* accepted, const Threads& threads) {
  parallel_each(threads, s.chains, 30.0 + s.n, [&](Index c) {
    double ratio = correction[c];
    for (Index i = c * s.n; i < (c + 1) * s.n; ++i) {
      ratio += log_ratio_term<T>(s.gradient[i], proposed_gradient[i], s.scale[i]);
    }
    probability[c] = acceptance_probability<T, ScalarBits<T>>(T(ratio));
    accepted[c] =
        acceptance_uniform<ScalarOps>(s.key, s.step, std::uint32_t(s.numbers[c])) <= probability[c];
  });
}

}  // namespace pyinverse::PYINVERSE_ISA

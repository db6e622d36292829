// Many MALA steps for a tile of chains, which stays in cache throughout.
#pragma once

#include "common/buffer.hpp"
#include "cpu/layers.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class ChainTile {
  using V = Vector<T>;
  using Word = VectorOps::Word;
  static constexpr Index lanes = kLanes<T>;
  static constexpr int kArrays = 15;

 public:
  static constexpr Index kChains = kTileVectors * lanes;

  ChainTile(const Sweep<T>& sweep, Index widest, bool upper_readout)
      : s_(sweep),
        size_(kTileVectors * sweep.n),
        upper_readout_(upper_readout),
        memory_(kArrays * padded_size() + 2 * kTileVectors * widest) {
    V* next = memory_.data();
    for (V** array :
         {&position_, &centre_, &slope_, &curvature_, &scale_, &gradient_, &score_, &proposal_,
          &new_gradient_, &new_score_, &middle_score_, &input_, &sums_, &squares_, &plane_}) {
      *array = std::exchange(next, next + padded_size());
    }
    hidden_[0] = next;
    hidden_[1] = next + kTileVectors * widest;
  }

  void advance(Index first_chain) {
    start(first_chain);
    V tallies[2 * kTileVectors] = {};
    for (Index step = 0; step < s_.steps; ++step) {
      propose(s_.first_step + step);
      decide(s_.first_step + step, tallies);
      if (s_.readout.weights && (step + 1) % s_.thin == 0) record(step);
    }
    unload(position_, s_.n, s_.position, s_.n);
    unload(tallies, 2, s_.tallies, 2);
    if (!s_.readout.weights) return;
    unload(sums_, s_.n, s_.sums, s_.n);
    unload(squares_, s_.n, s_.squares, s_.n);
  }

 private:
  // Normals come four elements at a time.
  Index padded_size() const { return size_ + 4 * kTileVectors; }

  void start(Index first_chain) {
    first_ = first_chain;
    count_ = std::min(kChains, s_.chains - first_);
    for (Index c = 0; c < kChains; ++c) numbers_[c] = s_.numbers[first_ + std::min(c, count_ - 1)];
    load_rows(s_.position, position_);
    load_rows(s_.slope, slope_);
    load_rows(s_.curvature, curvature_);
    load_rows(s_.scale, scale_);
    std::fill_n(sums_, size_, V{});
    std::fill_n(squares_, size_, V{});
    if (s_.depth) {
      load_rows(s_.centre, centre_);
      evaluate([&](Index i) { return position_[i]; }, score_);
    }
    for (Index i = 0; i < size_; ++i) gradient_[i] = gradient_at(position_, score_, i);
  }

  void load_rows(const T* rows, V* to) {
    for (Index v = 0; v < kTileVectors; ++v) {
      const Index chain = std::min(v * lanes, count_ - 1);
      to_lanes(rows + (first_ + chain) * s_.n, s_.n, count_ - chain, s_.n, plane_);
      for (Index i = 0; i < s_.n; ++i) to[kTileVectors * i + v] = plane_[i];
    }
  }

  void unload(const V* from, Index n, T* rows, Index stride) {
    for (Index v = 0; v * lanes < count_; ++v) {
      for (Index i = 0; i < n; ++i) plane_[i] = from[kTileVectors * i + v];
      from_lanes(plane_, n, rows + (first_ + v * lanes) * stride, stride, count_ - v * lanes);
    }
  }

  template <class Point>
  void evaluate(Point point, V* score) {
    for (Index i = 0; i < size_; ++i) input_[i] = centre_[i] + point(i);
    const V* in = input_;
    for (int l = 0; l < s_.depth; ++l) {
      V* out = l == s_.depth - 1 ? score : hidden_[l % 2];
      apply_layer(s_.layers[l], in, out);
      in = out;
    }
  }

  PYINVERSE_INLINE V gradient_at(const V* point, const V* score, Index i) const {
    const V quadratic = slope_[i] - curvature_[i] * point[i];
    return s_.depth ? quadratic + score[i] : quadratic;
  }

  // Draws are float32 in either type: one vector of them fills a float64 element of the tile.
  PYINVERSE_INLINE static void place(Vector<float> draws, int part, V* element) {
    if constexpr (sizeof(T) == 4) {
      element[part] = draws;
    } else {
      typedef double Wide __attribute__((vector_size(2 * VECTOR_BYTES)));
      const Wide wide = __builtin_convertvector(draws, Wide);
      std::memcpy(element, &wide, sizeof wide);
    }
  }

  static constexpr int kDrawVectors = kChains / kLanes<float>;
  PYINVERSE_INLINE Word chain_numbers(int part) const {
    return load(numbers_ + part * kLanes<float>);
  }

  void propose(std::uint32_t step) {
    for (std::uint32_t block = 0; 4 * Index{block} < s_.n; ++block) {
      PYINVERSE_UNROLL
      for (int part = 0; part < kDrawVectors; ++part) {
        Vector<float> normals[4];
        four_normals<VectorOps>(s_.key, Word{} + block, step, chain_numbers(part), normals);
        PYINVERSE_UNROLL
        for (int j = 0; j < 4; ++j) {
          place(normals[j], part, proposal_ + kTileVectors * (4 * Index{block} + j));
        }
      }
    }
    for (Index i = 0; i < size_; ++i) {
      proposal_[i] = langevin_proposal<T>(position_[i], gradient_[i], scale_[i], proposal_[i]);
    }
  }

  void decide(std::uint32_t step, V* tallies) {
    const bool simpson = s_.depth && s_.rule == kSimpson, paper = s_.depth && s_.rule == kPaper;
    if (s_.depth) evaluate([&](Index i) { return proposal_[i]; }, new_score_);
    if (simpson) {
      evaluate([&](Index i) { return T(0.5) * (position_[i] + proposal_[i]); }, middle_score_);
    }
    V uniforms[kTileVectors];
    for (int part = 0; part < kDrawVectors; ++part) {
      place(acceptance_uniform<VectorOps>(s_.key, step, chain_numbers(part)), part, uniforms);
    }
    for (int v = 0; v < kTileVectors; ++v) {
      V ratio{}, correction{};
      for (Index i = v; i < size_; i += kTileVectors) {
        const V move = proposal_[i] - position_[i];
        V seen = new_gradient_[i] = gradient_at(proposal_, new_score_, i);
        if (paper) seen = gradient_[i] - (curvature_[i] - s_.prior_curvature) * move;
        if (simpson)
          correction += simpson_term<T>(score_[i], middle_score_[i], new_score_[i], move);
        ratio += log_ratio_term<T>(gradient_[i], seen, scale_[i]);
      }
      const V probability = acceptance_probability<T, Bits<T>>(ratio + correction);
      tallies[v] += probability;
      tallies[kTileVectors + v] += capped_square<T>(correction);
      const Mask<T> accepted = uniforms[v] <= probability;
      keep_accepted(accepted, proposal_ + v, position_ + v);
      keep_accepted(accepted, new_gradient_ + v, gradient_ + v);
      if (s_.depth) keep_accepted(accepted, new_score_ + v, score_ + v);
    }
  }

  PYINVERSE_INLINE void keep_accepted(Mask<T> accepted, const V* proposed, V* held) const {
    for (Index i = 0; i < size_; i += kTileVectors) held[i] = accepted ? proposed[i] : held[i];
  }

  void record(Index step) {
    apply_layer(s_.readout, position_, input_, upper_readout_);
    for (Index i = 0; i < size_; ++i) {
      sums_[i] += input_[i];
      squares_[i] += input_[i] * input_[i];
    }
    if (s_.draws) {
      unload(input_, s_.n, s_.draws + step / s_.thin * s_.n, s_.steps / s_.thin * s_.n);
    }
  }

  const Sweep<T> s_;
  const Index size_;
  const bool upper_readout_;
  Buffer<V> memory_;
  V *position_, *centre_, *slope_, *curvature_, *scale_, *gradient_, *score_, *proposal_;
  V *new_gradient_, *new_score_, *middle_score_, *input_, *sums_, *squares_, *plane_, *hidden_[2];
  Index first_ = 0, count_ = 0;
  std::uint32_t numbers_[kChains];
};

template <class T>
void sweep_chains(const Sweep<T>& sweep, const Threads& threads) {
  Index widest = 0, products = sweep.n * (sweep.n + 100);
  for (int l = 0; l < sweep.depth; ++l) {
    widest = std::max(widest, sweep.layers[l].outputs);
    products += 2 * sweep.layers[l].inputs * sweep.layers[l].outputs;
  }
  const bool upper = sweep.readout.weights && is_upper(sweep.readout);
  const JobSize size{ceil_div(sweep.chains, ChainTile<T>::kChains),
                     0.3 * products * (sweep.steps + 1),
                     (32 * sweep.n + 4 * widest) * VECTOR_BYTES};
  parallel_for(threads, size, [&](Ranges& ranges) {
    ChainTile<T> tile(sweep, widest, upper);
    for (Index item, end; ranges.next(item, end);) {
      for (; item < end; ++item) tile.advance(item * ChainTile<T>::kChains);
    }
  });
}

}  // namespace pyinverse::PYINVERSE_ISA

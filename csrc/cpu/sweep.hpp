// Many MALA steps for tiles of chains, which stay in cache throughout.
#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "cpu/layers.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class ChainTile {
  using V = Vector<T>;
  using Word = VectorOps::Word;
  static constexpr Index lanes = kLanes<T>;
  static constexpr int kArrays = 14;

 public:
  static constexpr Index kChains = kTileVectors * lanes;

  ChainTile(const Sweep<T>& sweep, Index widest, bool upper_readout)
      : s_(sweep),
        size_(kTileVectors * sweep.n),
        upper_readout_(upper_readout),
        hidden_size_(kTileVectors * widest),
        memory_(kArrays * padded_size() + 4 * hidden_size_) {
    V* next = memory_.data();
    for (V** array :
         {&position_, &centre_, &slope_, &curvature_, &scale_, &score_, &proposal_, &new_score_,
          &middle_score_, &input_, &middle_input_, &sums_, &squares_, &plane_}) {
      *array = std::exchange(next, next + padded_size());
    }
    hidden_ = next;
  }

  // The network must then be run on the first point, before `take_first_score`.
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
    std::fill_n(tallies_, 2 * kTileVectors, V{});
    if (!s_.depth) return;
    load_rows(s_.centre, centre_);
    for (Index i = 0; i < size_; ++i) input_[i] = centre_[i] + position_[i];
  }

  void take_first_score() { std::copy_n(new_score_, size_, score_); }

  // Point 0 is the proposal, and point 1 lies halfway to it.
  Column<T> column(int layer, int point) const {
    const auto hidden = [&](int l) { return hidden_ + (2 * point + l % 2) * hidden_size_; };
    return {layer > 0 ? hidden(layer - 1)
            : point   ? middle_input_
                      : input_,
            layer < s_.depth - 1 ? hidden(layer)
            : point              ? middle_score_
                                 : new_score_};
  }

  // The network must then be run on the points, before `complete`.
  void propose(Index step) {
    draw_normals(s_.first_step + step);
    if (s_.depth) {
      form_proposal<true>();
    } else {
      form_proposal<false>();
    }
  }

  void complete(Index step) {
    if (s_.depth) {
      decide<true>(s_.first_step + step);
    } else {
      decide<false>(s_.first_step + step);
    }
    if (s_.readout.weights && (step + 1) % s_.thin == 0) record(step);
  }

  void finish() {
    unload(position_, s_.n, s_.position, s_.n);
    unload(tallies_, 2, s_.tallies, 2);
    if (!s_.readout.weights) return;
    unload(sums_, s_.n, s_.sums, s_.n);
    unload(squares_, s_.n, s_.squares, s_.n);
  }

 private:
  // Normals come up to eight elements at a time.
  Index padded_size() const { return size_ + 8 * kTileVectors; }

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

  template <bool has_network>
  PYINVERSE_INLINE V gradient_at(const V* point, const V* score, Index i) const {
    const V quadratic = slope_[i] - curvature_[i] * point[i];
    return has_network ? quadratic + score[i] : quadratic;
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

  // Two streams at a time: the halves of a float32 tile, or two blocks of a float64 one.
  PYINVERSE_INTERLEAVED void draw_normals(std::uint32_t step) {
    const std::uint64_t key = s_.key;
    V* const to = proposal_;
    for (std::uint32_t first = 0; 4 * Index{first} < s_.n; first += 2 / kDrawVectors) {
      Vector<float> normals[2][4];
      PYINVERSE_UNROLL
      for (int i = 0; i < 2; ++i) {
        const Word block = Word{} + (first + i / kDrawVectors);
        four_normals<VectorOps>(key, block, step, chain_numbers(i % kDrawVectors), normals[i]);
      }
      PYINVERSE_UNROLL
      for (int j = 0; j < 8; ++j) {
        const Index element = 4 * (Index{first} + j / 4 / kDrawVectors) + j % 4;
        place(normals[j / 4][j % 4], j / 4 % kDrawVectors, to + kTileVectors * element);
      }
    }
  }

  template <bool has_network>
  void form_proposal() {
    for (Index i = 0; i < size_; ++i) {
      const V gradient = gradient_at<has_network>(position_, score_, i);
      proposal_[i] = langevin_proposal<T>(position_[i], gradient, scale_[i], proposal_[i]);
      if constexpr (has_network) {
        input_[i] = centre_[i] + proposal_[i];
        middle_input_[i] = centre_[i] + T(0.5) * (position_[i] + proposal_[i]);
      }
    }
  }

  template <bool has_network>
  void decide(std::uint32_t step) {
    const bool simpson = has_network && s_.rule == kSimpson;
    const bool paper = has_network && s_.rule == kPaper;
    V uniforms[kTileVectors], ratios[kTileVectors] = {}, corrections[kTileVectors] = {};
    for (int part = 0; part < kDrawVectors; ++part) {
      place(acceptance_uniform<VectorOps>(s_.key, step, chain_numbers(part)), part, uniforms);
    }
    for_each_vector([&](Index i, int v) {
      const V move = proposal_[i] - position_[i];
      const V gradient = gradient_at<has_network>(position_, score_, i);
      const V seen = paper ? gradient - (curvature_[i] - s_.prior_curvature) * move
                           : gradient_at<has_network>(proposal_, new_score_, i);
      if (simpson)
        corrections[v] += simpson_term<T>(score_[i], middle_score_[i], new_score_[i], move);
      ratios[v] += log_ratio_term<T>(gradient, seen, scale_[i]);
    });
    Mask<T> accepted[kTileVectors];
    PYINVERSE_UNROLL
    for (int v = 0; v < kTileVectors; ++v) {
      const V probability = acceptance_probability<T, Bits<T>>(ratios[v] + corrections[v]);
      tallies_[v] += probability;
      tallies_[kTileVectors + v] += capped_square<T>(corrections[v]);
      accepted[v] = uniforms[v] <= probability;
    }
    for_each_vector([&](Index i, int v) {
      position_[i] = accepted[v] ? proposal_[i] : position_[i];
      if (has_network) score_[i] = accepted[v] ? new_score_[i] : score_[i];
    });
  }

  // Calls visit(index in an array, index in its element).
  template <class Visit>
  PYINVERSE_INLINE void for_each_vector(Visit visit) const {
    for (Index first = 0; first < size_; first += kTileVectors) {
      PYINVERSE_UNROLL
      for (int v = 0; v < kTileVectors; ++v) visit(first + v, v);
    }
  }

  void record(Index step) {
    const Column<T> column{position_, input_};
    apply_layer(s_.readout, 0, s_.n, &column, 1, upper_readout_);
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
  const Index hidden_size_;
  Buffer<V> memory_;
  V *position_, *centre_, *slope_, *curvature_, *scale_, *score_, *proposal_, *new_score_;
  V *middle_score_, *input_, *middle_input_, *sums_, *squares_, *plane_, *hidden_;
  V tallies_[2 * kTileVectors];
  Index first_ = 0, count_ = 0;
  std::uint32_t numbers_[kChains];
};

// Tiles that step together. With a `team`, its threads share each stage of each step.
template <class T>
class TileGroup {
 public:
  TileGroup(const Sweep<T>& sweep, Index tiles, Index widest, bool upper_readout,
            const Threads* team)
      : s_(sweep), team_(team), columns_(2 * tiles) {
    tiles_.reserve(tiles);
    for (Index t = 0; t < tiles; ++t) tiles_.emplace_back(sweep, widest, upper_readout);
  }

  void advance(Index first_tile, Index count) {
    count_ = count;
    for (Index t = 0; t < count; ++t) tiles_[t].start((first_tile + t) * ChainTile<T>::kChains);
    run_network(1);
    for (Index t = 0; s_.depth && t < count; ++t) tiles_[t].take_first_score();
    for (Index step = 0; step < s_.steps; ++step) {
      for_each_tile([&](ChainTile<T>& tile) { tile.propose(step); });
      run_network(s_.rule == kSimpson ? 2 : 1);
      for_each_tile([&](ChainTile<T>& tile) { tile.complete(step); });
    }
    for (Index t = 0; t < count; ++t) tiles_[t].finish();
  }

 private:
  template <class Visit>
  PYINVERSE_INLINE void for_each_tile(Visit visit) {
    if (!team_) return visit(tiles_[0]);
    parallel_each(*team_, count_, 0.2 * s_.n * (s_.n + 100), [&](Index t) { visit(tiles_[t]); });
  }

  void run_network(int points) {
    const Index count = count_ * points;
    for (int l = 0; l < s_.depth; ++l) {
      for (Index t = 0, c = 0; t < count_; ++t) {
        for (int point = 0; point < points; ++point) columns_[c++] = tiles_[t].column(l, point);
      }
      if (team_) {
        apply_wide_layer(s_.layers[l], columns_.data(), count, *team_);
      } else {
        apply_layer(s_.layers[l], 0, s_.layers[l].outputs, columns_.data(), count);
      }
    }
  }

  const Sweep<T>& s_;
  const Threads* team_;
  std::vector<ChainTile<T>> tiles_;
  std::vector<Column<T>> columns_;
  Index count_ = 0;
};

// A thread to a tile reads all the weights at each step, which pays only while they stay in cache.
constexpr Index kCachedWeightBytes = 1 << 20;
constexpr Index kGroupBytes = 4 << 20;

template <class T>
void sweep_chains(const Sweep<T>& sweep, const Threads& threads) {
  Index widest = 0, weights = 0;
  for (int l = 0; l < sweep.depth; ++l) {
    widest = std::max(widest, sweep.layers[l].outputs);
    weights += sweep.layers[l].inputs * sweep.layers[l].outputs;
  }
  const bool upper = sweep.readout.weights && is_upper(sweep.readout);
  const Index tiles = ceil_div(sweep.chains, ChainTile<T>::kChains);
  const Index tile_bytes = (28 * sweep.n + 8 * widest) * VECTOR_BYTES;
  const bool is_wide = weights * Index{sizeof(T)} > kCachedWeightBytes;
  const Index together =
      is_wide ? std::max<Index>(1, std::min(kGroupBytes / tile_bytes, tiles)) : 1;
  const Index products = sweep.n * (sweep.n + 100) + 2 * weights;
  const JobSize size{ceil_div(tiles, together), 0.3 * products * together * (sweep.steps + 1),
                     tile_bytes};
  parallel_for({is_wide ? 1 : threads.workers, threads.interrupted}, size, [&](Ranges& ranges) {
    TileGroup<T> group(sweep, together, widest, upper, is_wide ? &threads : nullptr);
    for (Index item, end; ranges.next(item, end);) {
      for (; item < end; ++item) {
        group.advance(item * together, std::min(together, tiles - item * together));
      }
    }
  });
}

}  // namespace pyinverse::PYINVERSE_ISA

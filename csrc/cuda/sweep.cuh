// Many MALA steps: in one launch where the network fits shared memory, or a step to a launch.
#pragma once

#include "cuda/chains.cuh"

namespace pyinverse::cuda {

// A block is `members` chains, which stay in shared memory with the weights for all their steps.
// The proposals and Simpson's midpoints are columns of one matrix, and share each weight's load.
template <class T, int members>
struct FusedSweep : Occupancy<kChainThreads, 4> {
  static constexpr int kColumns = 2 * members;
  static constexpr int kChainArrays = 9;
  using Group = ChainGroup<T, members, kColumns>;

  // In elements. A layer is (inputs + 1, outputs) with the bias last, and rows are whole quads.
  struct Sizes {
    Index weights = 0;
    Index hidden = 0;
    Index signal;

    explicit Sizes(const std::vector<Index>& widths) : signal(whole_quads(widths[0])) {
      for (std::size_t l = 1; l < widths.size(); ++l) {
        weights += (widths[l - 1] + 1) * whole_quads(widths[l]);
        if (l + 1 < widths.size()) hidden = std::max<Index>(hidden, whole_quads(widths[l]));
      }
    }
    Index bytes() const {
      const Index network = weights + 2 * (hidden + signal) * kColumns;
      return Group::kScratchBytes + (network + kChainArrays * signal * members) * sizeof(T);
    }
  };

  Sweep<T> s;
  Sizes sizes;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    T* next = reinterpret_cast<T*>(block.memory<char>() + Group::kScratchBytes);
    const auto take = [&](int count) { return (next += count) - count; };
    const auto array = [&] { return take(int(sizes.signal) * members); };
    T* const weights = take(sizes.weights);
    T* const hidden = take(2 * int(sizes.hidden) * kColumns);
    T* const points = take(int(sizes.signal) * kColumns);
    T* const scores = take(int(sizes.signal) * kColumns);
    T *const centre = array(), *const slope = array();
    T *const curvature = array(), *const scale = array();
    const Group group{s,
                      block.number * members,
                      centre,
                      slope,
                      curvature,
                      scale,
                      array(),
                      array(),
                      array(),
                      array(),
                      array(),
                      points,
                      points + members,
                      scores,
                      scores + members,
                      block.memory<double>()};

    load_weights(block, weights);
    group.each_element(block, [&](int at, int i, int c) {
      const Index from = (group.first + (c < group.used() ? c : 0)) * s.n + i;
      centre[at] = s.centre[from];
      slope[at] = s.slope[from];
      curvature[at] = s.curvature[from];
      scale[at] = s.scale[from];
      group.position[at] = s.position[from];
      group.score[at] = 0;
      if (i == 0) group.tallies()[2 * c] = group.tallies()[2 * c + 1] = 0;
    });
    group.start(block);
    for (int step = -1; step < s.steps; ++step) {
      run_network(block, weights, points, hidden, scores);
      group.advance(block, step);
    }
    group.each_element(block, [&](int at, int i, int c) {
      if (c >= group.used()) return;
      const Index chain = group.first + c;
      s.position[chain * s.n + i] = group.position[at];
      if (s.readout.weights) {
        s.sums[chain * s.n + i] = group.sums[at];
        s.squares[chain * s.n + i] = group.squares[at];
      }
      if (i > 0) return;
      s.tallies[2 * chain] = group.tallies()[2 * c];
      s.tallies[2 * chain + 1] = group.tallies()[2 * c + 1];
    });
  }

 private:
  PYINVERSE_INLINE void load_weights(const Block& block, T* to) const {
    for (int l = 0; l < s.depth; ++l) {
      const Layer<T>& layer = s.layers[l];
      const int inputs = layer.inputs;
      const int pitch = whole_quads(layer.outputs);
      block.each((inputs + 1) * pitch, [&](int place) {
        const int k = place / pitch;
        const int unit = place % pitch;
        if (unit >= layer.outputs) {
          to[place] = 0;
        } else {
          to[place] = k < inputs ? layer.weights[unit * inputs + k] : layer.bias[unit];
        }
      });
      to += (inputs + 1) * pitch;
    }
  }

  PYINVERSE_INLINE void run_network(const Block& block, T* weights, T* in, T* hidden,
                                    T* scores) const {
    for (int l = 0; l < s.depth; ++l) {
      const Layer<T>& layer = s.layers[l];
      const int pitch = whole_quads(layer.outputs);
      T* const out = l == s.depth - 1 ? scores : hidden + l % 2 * int(sizes.hidden) * kColumns;
      // With four units to a thread, a narrow layer would leave most threads idle.
      if (pitch * kColumns > 4 * kChainThreads) {
        apply<4>(block, layer, weights, in, out);
      } else {
        apply<1>(block, layer, weights, in, out);
      }
      weights += (int(layer.inputs) + 1) * pitch;
      in = out;
    }
  }

  // A thread sums `units` units of four columns in its registers.
  template <int units>
  PYINVERSE_INLINE static void apply(const Block& block, const Layer<T>& layer, T* weights, T* in,
                                     T* out) {
    const int inputs = layer.inputs;
    const int pitch = whole_quads(layer.outputs);
    block.each(pitch / units * (kColumns / 4), [&](unsigned t) {
      const int column = t % (kColumns / 4) * 4;
      const int unit = t / (kColumns / 4) * units;
      Quad<T> sums[units];
      PYINVERSE_UNROLL
      for (int p = 0; p < 4 * units; ++p)
        sums[p / 4][p % 4] = weights[inputs * pitch + unit + p / 4];
      PYINVERSE_UNROLL_8
      for (int k = 0; k < inputs; ++k) {
        T* const row = weights + k * pitch + unit;
        Quad<T> own = units == 4 ? Quad<T>::at(row) : Quad<T>{*row};
        Quad<T> x = Quad<T>::at(in + k * kColumns + column);
        PYINVERSE_UNROLL
        for (int p = 0; p < 4 * units; ++p) sums[p / 4][p % 4] += own[p / 4] * x[p % 4];
      }
      PYINVERSE_UNROLL
      for (int u = 0; u < units; ++u) {
        PYINVERSE_UNROLL
        for (int c = 0; c < 4; ++c)
          sums[u][c] = activate<T, ScalarBits<T>>(sums[u][c], layer.activation);
        Quad<T>::at(out + (unit + u) * kColumns + column) = sums[u];
      }
    });
  }
};

// A block is a chain in global memory. Between launches, matrix products run the network.
template <class T>
struct WideStep : Occupancy<kChainThreads, 4> {
  using Group = ChainGroup<T, 1, 1>;
  Sweep<T> s;
  SweepScratch<T> kept;
  bool starting;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index chain = block.number;
    const Index at = chain * s.n;
    const Index middle = (s.chains + chain) * s.n;
    const Index recorded = s.readout.weights ? at : 0;
    const Group group{s,
                      chain,
                      s.centre + at,
                      s.slope + at,
                      s.curvature + at,
                      s.scale + at,
                      s.position + at,
                      kept.score + at,
                      kept.proposal + at,
                      s.sums + recorded,
                      s.squares + recorded,
                      kept.points + at,
                      kept.points + middle,
                      kept.scores + at,
                      kept.scores + middle,
                      block.memory<double>()};
    const int step = starting ? -2 : kept.steps_done[chain];
    block.each(2, [&](int k) { group.tallies()[k] = starting ? 0 : s.tallies[2 * chain + k]; });
    if (starting) {
      group.start(block);
    } else {
      group.advance(block, step);
    }
    block.each(2, [&](int k) {
      s.tallies[2 * chain + k] = group.tallies()[k];
      if (k == 0) kept.steps_done[chain] = step + 1;
    });
  }
};

}  // namespace pyinverse::cuda

// A group of chains in a sweep: all of a MALA step but the network.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A large group has a thread for each element of short chains, and more to draw random numbers.
template <int members>
using ChainOccupancy = std::conditional_t<(members > 2), Occupancy<256, 2>, Occupancy<128, 4>>;

// The arrays may be in shared or in global memory. Element i of chain c is at i * members + c, and
// in the network's arrays at i * pitch + c.
template <class T, int members, int pitch>
struct ChainGroup {
  static constexpr int kThreads = ChainOccupancy<members>::kThreads;
  static constexpr int kLanes = kThreads / members;  // Partial sums of one chain.

  // Two partial sums for each thread, and each chain's tallies and random numbers.
  PYINVERSE_INLINE static int scratch_size(int n) {
    return whole_quads(2 * kThreads + (3 + whole_quads(n)) * members);
  }

  const Sweep<T>& s;
  Index first;  // The group's first chain.
  const T *centre, *slope, *curvature, *scale;
  T *position, *score, *proposal, *sums, *squares;
  T *points, *middle_points;  // The network's input.
  T *scores, *middle_scores;  // Its output.
  T* scratch;

  PYINVERSE_INLINE int n() const { return int(s.n); }
  PYINVERSE_INLINE int used() const { return clamped(s.chains - first, members); }
  PYINVERSE_INLINE T* tallies() const { return scratch + 2 * kThreads; }

  // Calls visit(place, element, member), also for members past the last chain.
  template <class Visit>
  PYINVERSE_INLINE void each_element(const Block& block, Visit visit) const {
    block.each(n() * members, [&](unsigned at) { visit(at, at / members, at % members); });
  }

  // Asks the network about the starting positions.
  PYINVERSE_INLINE void start(const Block& block) const {
    each_element(block, [&](int at, int i, int c) {
      points[i * pitch + c] = middle_points[i * pitch + c] = centre[at] + position[at];
      scores[i * pitch + c] = 0;  // As they stay if there is no network.
      score[at] = 0;
      proposal[at] = position[at];
      if (s.readout.weights) sums[at] = squares[at] = 0;
    });
  }

  // Settles step `step`, whose points the network has seen, and proposes the next. Step -1 is the
  // start, which is always accepted.
  PYINVERSE_INLINE void advance(const Block& block, int step) const {
    sum_and_draw(block, s.first_step + step);
    move_and_propose(block, step < 0);
    if (step >= 0 && s.readout.weights && (step + 1) % int(s.thin) == 0)
      record(block, step / int(s.thin));
  }

 private:
  PYINVERSE_INLINE int lanes() const { return n() < kLanes ? n() : kLanes; }
  PYINVERSE_INLINE T* ratios() const { return scratch; }
  PYINVERSE_INLINE T* corrections() const { return scratch + kThreads; }
  PYINVERSE_INLINE T* uniforms() const { return tallies() + 2 * members; }
  PYINVERSE_INLINE T* normals() const { return uniforms() + members; }
  PYINVERSE_INLINE std::uint32_t number(int c) const {
    return s.numbers[first + (c < used() ? c : 0)];
  }
  PYINVERSE_INLINE T gradient(int at, T where, T network) const {
    return slope[at] - curvature[at] * where + network;
  }

  // Three jobs that are each too small for a block. They take separate warps, and so overlap.
  PYINVERSE_INLINE void sum_and_draw(const Block& block, std::uint32_t step) const {
    const unsigned partial_sums = lanes() * members;
    const unsigned quads = whole_quads(n()) / 4 * members;
    const unsigned first_quad = whole_warps(partial_sums);
    const unsigned first_uniform = first_quad + whole_warps(quads);
    block.each(first_uniform + members, [&](unsigned t) {
      const int c = t % members;
      if (t < partial_sums) {
        sum_terms(t);
      } else if (t >= first_uniform) {
        uniforms()[c] = acceptance_uniform<ScalarOps>(s.key, step, number(c));
      } else if (t - first_quad < quads) {
        const std::uint32_t quad = (t - first_quad) / members;
        float drawn[4];
        four_normals<ScalarOps>(s.key, quad, step + 1, number(c), drawn);
        PYINVERSE_UNROLL
        for (int j = 0; j < 4; ++j) normals()[(4 * quad + j) * members + c] = drawn[j];
      }
    });
  }

  // One lane's share of a chain's log acceptance ratio.
  PYINVERSE_INLINE void sum_terms(unsigned t) const {
    const bool simpson = s.depth && s.rule == kSimpson;
    const bool paper = s.depth && s.rule == kPaper;
    const int c = t % members;
    T ratio = 0;
    T correction = 0;
    PYINVERSE_ROLLED
    for (int i = t / members; i < n(); i += kLanes) {
      const int at = i * members + c;
      const T move = proposal[at] - position[at];
      const T new_score = scores[i * pitch + c];
      const T here = gradient(at, position[at], score[at]);
      const T there = paper ? here - (curvature[at] - s.prior_curvature) * move
                            : gradient(at, proposal[at], new_score);
      ratio += log_ratio_term<T>(here, there, scale[at]);
      if (simpson)
        correction += simpson_term<T>(score[at], middle_scores[i * pitch + c], new_score, move);
    }
    ratios()[t] = ratio;
    corrections()[t] = correction;
  }

  // Every lane reaches its chain's verdict for itself, which is quicker than waiting for one.
  PYINVERSE_INLINE bool is_accepted(int c, bool keeps_tally) const {
    T ratio = 0;
    T correction = 0;
    PYINVERSE_UNROLL_8
    for (int lane = 0; lane < lanes(); ++lane) {
      ratio += ratios()[lane * members + c];
      correction += corrections()[lane * members + c];
    }
    const T probability = acceptance_probability<T, ScalarBits<T>>(ratio + correction);
    if (keeps_tally) {
      tallies()[2 * c] += probability;
      tallies()[2 * c + 1] += capped_square<T>(correction);
    }
    return uniforms()[c] <= probability;
  }

  PYINVERSE_INLINE void move_and_propose(const Block& block, bool starting) const {
    block.each(lanes() * members, [&](unsigned t) {
      const int c = t % members;
      const bool moves = starting || is_accepted(c, t < members);
      PYINVERSE_ROLLED
      for (int i = t / members; i < n(); i += kLanes) {
        const int at = i * members + c;
        const T x = moves ? proposal[at] : position[at];
        const T network = moves ? scores[i * pitch + c] : score[at];
        const T next = langevin_proposal<T>(x, gradient(at, x, network), scale[at], normals()[at]);
        const T offset = centre[at];
        position[at] = x;
        score[at] = network;
        proposal[at] = next;
        points[i * pitch + c] = offset + next;
        middle_points[i * pitch + c] = offset + T(0.5) * (x + next);
      }
    });
  }

  PYINVERSE_INLINE void record(const Block& block, int draw) const {
    each_element(block, [&](int at, int i, int c) {
      T value = 0;
      PYINVERSE_UNROLL_8
      for (int k = 0; k < n(); ++k)
        value += s.readout.weights[k * n() + i] * position[k * members + c];
      sums[at] += value;
      squares[at] += value * value;
      if (s.draws && c < used())
        s.draws[((first + c) * (int(s.steps) / int(s.thin)) + draw) * s.n + i] = value;
    });
  }
};

}  // namespace pyinverse::cuda

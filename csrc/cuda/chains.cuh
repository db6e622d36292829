// A group of chains in a sweep: all of a MALA step but the network.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

constexpr int kChainThreads = 128;

// The arrays may be in shared or in global memory. Element i of chain c is at i * members + c, and
// in the network's arrays at i * pitch + c.
template <class T, int members, int pitch>
struct ChainGroup {
  static constexpr int kLanes = kChainThreads / members;  // Partial sums of one chain.
  // Two partial sums for each thread, and for each chain two tallies and a verdict.
  static constexpr int kScratchBytes =
      whole_quads(2 * kChainThreads + 3 * members) * sizeof(double);

  const Sweep<T>& s;
  Index first;  // The group's first chain.
  const T *centre, *slope, *curvature, *scale;
  T *position, *score, *proposal, *sums, *squares;
  T *points, *middle_points;  // The network's input.
  T *scores, *middle_scores;  // Its output.
  double* scratch;

  PYINVERSE_INLINE int n() const { return int(s.n); }
  PYINVERSE_INLINE int used() const { return clamped(s.chains - first, members); }
  PYINVERSE_INLINE double* tallies() const { return scratch + 2 * kChainThreads; }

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
      proposal[at] = position[at];
      if (s.readout.weights) sums[at] = squares[at] = 0;
    });
  }

  // Settles step `step`, whose points the network has seen, and proposes the next. Step -1 is the
  // start, which is always accepted.
  PYINVERSE_INLINE void advance(const Block& block, int step) const {
    if (step >= 0) test(block, s.first_step + step);
    move_and_propose(block, s.first_step + step + 1, step < 0);
    if (step >= 0 && s.readout.weights && (step + 1) % int(s.thin) == 0)
      record(block, step / int(s.thin));
  }

 private:
  PYINVERSE_INLINE bool accepted(int c) const { return tallies()[2 * members + c] != 0; }
  PYINVERSE_INLINE std::uint32_t number(int c) const { return s.numbers[first + c]; }
  PYINVERSE_INLINE T gradient(int at, T where, T network) const {
    return slope[at] - curvature[at] * where + network;
  }

  PYINVERSE_INLINE void test(const Block& block, std::uint32_t step) const {
    const bool simpson = s.depth && s.rule == kSimpson;
    const bool paper = s.depth && s.rule == kPaper;
    const int lanes = n() < kLanes ? n() : kLanes;
    double* const ratios = scratch;
    double* const corrections = scratch + kChainThreads;
    block.each(lanes * members, [&](unsigned t) {
      const int c = t % members;
      double ratio = 0;
      double correction = 0;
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
      ratios[t] = ratio;
      corrections[t] = correction;
    });
    block.each(used(), [&](int c) {
      double ratio = 0;
      double correction = 0;
      for (int lane = 0; lane < lanes; ++lane) {
        ratio += ratios[lane * members + c];
        correction += corrections[lane * members + c];
      }
      const T probability = acceptance_probability<T, ScalarBits<T>>(T(ratio) + T(correction));
      tallies()[2 * c] += probability;
      tallies()[2 * c + 1] += capped_square<T>(T(correction));
      tallies()[2 * members + c] =
          acceptance_uniform<ScalarOps>(s.key, step, number(c)) <= probability;
    });
  }

  // A thread is the four elements that one draw of the random stream serves.
  PYINVERSE_INLINE void move_and_propose(const Block& block, std::uint32_t step,
                                         bool starting) const {
    block.each(whole_quads(n()) / 4 * members, [&](unsigned t) {
      const int c = t % members;
      if (c >= used()) return;
      const std::uint32_t quad = t / members;
      const bool moves = starting || accepted(c);
      float normals[4];
      four_normals<ScalarOps>(s.key, quad, step, number(c), normals);
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) {
        const int i = 4 * quad + j;
        const int at = i * members + c;
        if (i >= n()) continue;
        const T x = position[at] = moves ? proposal[at] : position[at];
        const T network = score[at] = moves ? scores[i * pitch + c] : score[at];
        const T next = proposal[at] =
            langevin_proposal<T>(x, gradient(at, x, network), scale[at], T(normals[j]));
        points[i * pitch + c] = centre[at] + next;
        middle_points[i * pitch + c] = centre[at] + T(0.5) * (x + next);
      }
    });
  }

  PYINVERSE_INLINE void record(const Block& block, int draw) const {
    each_element(block, [&](int at, int i, int c) {
      T value = 0;
      PYINVERSE_UNROLL_8
      for (int k = 0; k < n(); ++k)
        value += s.readout.weights[k * s.n + i] * position[k * members + c];
      sums[at] += value;
      squares[at] += value * value;
      if (s.draws && c < used())
        s.draws[((first + c) * (int(s.steps) / int(s.thin)) + draw) * s.n + i] = value;
    });
  }
};

}  // namespace pyinverse::cuda

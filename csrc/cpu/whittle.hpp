// Whittle's likelihood, maximised by damped Fisher scoring. common/whittle_fit.hpp has the shapes.
#pragma once

#include <array>
#include <numeric>
#include <vector>

#include "common/elementary.hpp"
#include "common/whittle_fit.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

// For positive normal x, by the series of atanh on a mantissa within [1/√2, √2).
PYINVERSE_INLINE Vector<double> double_logarithm(Vector<double> x) {
  using Bits = Vector<std::uint64_t>;
  constexpr std::uint64_t lowest = 0x3fe6a09e667f3bcd;
  constexpr std::uint64_t one = 0x3ff0000000000000;
  constexpr std::uint64_t mantissa_mask = 0x000fffffffffffff;
  // An integer put in the low bits of 2⁵² is added to it, which converts without AVX-512.
  constexpr std::uint64_t two_to_the_52 = 0x4330000000000000;
  const Bits shifted = (Bits)x + (one - lowest);
  const auto exponent = (Vector<double>)(shifted >> 52 | two_to_the_52) - (0x1p52 + 1023);
  const auto mantissa = (Vector<double>)((shifted & mantissa_mask) + lowest);
  const Vector<double> t = (mantissa - 1) / (mantissa + 1);
  Vector<double> series{};
  PYINVERSE_UNROLL
  for (int term = 19; term > 0; term -= 2) series = 2.0 / term + series * (t * t);
  return exponent * 0.6931471805599453 + t * series;
}

class WhittleFitter {
 public:
  explicit WhittleFitter(const WhittleFit& fit)
      : fit_(fit), size_(2 * fit.knots), current_(size_), trial_(size_), pulls_(size_) {
    // Cells between the same two knots share vectors, so that their sums stay in registers.
    first_pack_.assign(fit.knots, 0);
    std::vector<Index> counts(fit.knots - 1);
    for (Index cell = 0; cell < fit.cells; ++cell) ++counts[Index(fit.place[cell])];
    for (Index knot = 0; knot + 1 < fit.knots; ++knot) {
      first_pack_[knot + 1] = first_pack_[knot] + ceil_div(counts[knot], kWide);
    }
    packs_.resize(first_pack_.back());
    for (Index penalty = 0; penalty < 2 * size_; ++penalty) {
      const double* entries = fit.penalties + 6 * penalty;
      if (entries[3] != 0 || entries[4] != 0) active_penalties_.push_back(penalty);
    }
  }

  void fit_row(Index row) {
    pack_cells(row);
    double* levels = fit_.levels + row * size_;
    std::copy_n(levels, size_, current_.levels.begin());
    evaluate(current_);
    double damping = 0.1;
    bool settled = false;
    for (Index iteration = 0; iteration < fit_.iterations; ++iteration) {
      solve(damping);
      const double promised =
          std::inner_product(step_.begin(), step_.begin() + size_, current_.gradient.begin(), 0.0);
      settled = !(promised / 2 > fit_.tolerance);
      if (settled) break;
      for (Index i = 0; i < size_; ++i) {
        trial_.levels[i] = current_.levels[i] + std::clamp(step_[i], -kLargestStep, kLargestStep);
      }
      evaluate(trial_);
      if (trial_.likelihood + trial_.prior > current_.likelihood + current_.prior) {
        std::swap(current_, trial_);
        damping = std::max(damping / 4, 1e-3);
      } else {
        damping *= 10;
      }
    }
    std::copy_n(current_.levels.begin(), size_, levels);
    double* scores = fit_.scores + 3 * row;
    scores[0] = current_.likelihood;
    scores[1] = current_.prior;
    scores[2] = settled;
  }

 private:
  using V = Vector<double>;
  static constexpr int kWide = kLanes<double>;
  static constexpr int kWidth = 5;  // A bend couples three knots, and each knot has two levels.
  static constexpr double kLargestStep = 3;
  using BandRow = std::array<double, kWidth>;

  // One cell in each lane. A spare lane has no weight, and a total power that is positive.
  struct Pack {
    V far{};
    V gain = V{} + 1;
    V colour = V{} + 1;
    V power{};
    V weight{};
  };

  // The objective at some levels. The arrays end in zeros, so that no loop needs a special end.
  struct Point {
    explicit Point(Index size)
        : levels(size + kWidth), gradient(size + kWidth), band(size + kWidth) {}

    std::vector<double> levels, gradient;
    std::vector<BandRow> band;  // Row i of the negative Hessian, from its diagonal on.
    double likelihood = 0, prior = 0;
  };

  static PYINVERSE_INLINE V exp(V x) { return exponential<double, Vector<std::uint64_t>, 708>(x); }

  void pack_cells(Index row) {
    std::vector<Index> filled(fit_.knots - 1);
    for (Index cell = 0; cell < fit_.cells; ++cell) {
      const auto knot = Index(fit_.place[cell]);
      const Index slot = filled[knot]++;
      const Index lane = slot % kWide;
      const Index at = row * fit_.cells + cell;
      Pack& pack = packs_[first_pack_[knot] + slot / kWide];
      pack.far[lane] = fit_.place[cell] - knot;
      pack.gain[lane] = fit_.gain[at];
      pack.colour[lane] = fit_.colour[at];
      pack.power[lane] = fit_.power[at];
      pack.weight[lane] = fit_.weight[at];
    }
  }

  void evaluate(Point& point) {
    std::fill(point.gradient.begin(), point.gradient.end(), 0.0);
    std::fill(point.band.begin(), point.band.end(), BandRow{});
    std::fill(pulls_.begin(), pulls_.end(), 0.0);
    point.likelihood = 0;
    for (Index knot = 0; knot + 1 < fit_.knots; ++knot) {
      if (first_pack_[knot] < first_pack_[knot + 1]) add_cells(knot, point);
    }
    add_pulls(point);
    add_penalties(point);
  }

  // The cells between this knot and the next.
  void add_cells(Index knot, Point& point) {
    const Index at = 2 * knot;
    const double* levels = &point.levels[at];
    V cost{}, pulls[2] = {}, gradient[4] = {}, hessian[4][4] = {};
    for (Index p = first_pack_[knot]; p < first_pack_[knot + 1]; ++p) {
      const Pack& pack = packs_[p];
      const V far = pack.far;
      const V near = 1 - far;
      const V signal = pack.gain * exp(near * levels[0] + far * levels[2]);
      const V noise = pack.colour * exp(near * levels[1] + far * levels[3]);
      const V total = signal + noise;
      const V inverse = 1 / total;
      const V ratio = pack.power * inverse;
      cost += pack.weight * (double_logarithm(total) + ratio);
      pulls[0] += pack.weight * signal * near;
      pulls[1] += pack.weight * signal * far;
      const V signal_share = signal * inverse;
      const V noise_share = noise * inverse;
      const V slopes[4] = {near * signal_share, near * noise_share, far * signal_share,
                           far * noise_share};
      const V information = pack.weight * larger(ratio, V{} + 1);
      PYINVERSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        gradient[i] += pack.weight * (ratio - 1) * slopes[i];
        PYINVERSE_UNROLL
        for (int j = i; j < 4; ++j) hessian[i][j] += information * slopes[i] * slopes[j];
      }
    }
    point.likelihood -= lane_sum<double>(cost);
    pulls_[at] += lane_sum<double>(pulls[0]);
    pulls_[at + 2] += lane_sum<double>(pulls[1]);
    PYINVERSE_UNROLL
    for (int i = 0; i < 4; ++i) {
      point.gradient[at + i] += lane_sum<double>(gradient[i]);
      PYINVERSE_UNROLL
      for (int j = i; j < 4; ++j) point.band[at + i][j - i] += lane_sum<double>(hessian[i][j]);
    }
  }

  void add_pulls(Point& point) const {
    const double signal_power = std::accumulate(pulls_.begin(), pulls_.end(), 1e-300);
    const double noise_pull = fit_.noise_pull / fit_.knots;
    point.prior = fit_.signal_pull * std::log(signal_power);
    for (Index at = 0; at < size_; at += 2) {
      point.gradient[at] += fit_.signal_pull * pulls_[at] / signal_power;
      point.gradient[at + 1] += noise_pull;
      point.prior += noise_pull * point.levels[at + 1];
    }
  }

  void add_penalties(Point& point) const {
    double cost = 0;
    for (const Index number : active_penalties_) {
      const Index at = number / 2;
      const double* entries = fit_.penalties + 6 * number;
      const double terms[3] = {entries[0], at + 2 < size_ ? entries[1] : 0,
                               at + 4 < size_ ? entries[2] : 0};
      const double* levels = &point.levels[at];
      const double value = terms[0] * levels[0] + terms[1] * levels[2] + terms[2] * levels[4];
      const double strength = value > 0 ? entries[3] : entries[4];
      if (strength == 0) continue;
      double spread = 1 + value * value;
      if (entries[5] != 0) {
        cost += strength * std::log(spread) / 2;
      } else {
        spread = std::sqrt(spread);
        cost += strength * (spread - 1);
      }
      const double curvature = strength / spread;
      PYINVERSE_UNROLL
      for (int i = 0; i < 3; ++i) {
        point.gradient[at + 2 * i] -= curvature * value * terms[i];
        PYINVERSE_UNROLL
        for (int j = i; j < 3; ++j) {
          point.band[at + 2 * i][2 * (j - i)] += curvature * terms[i] * terms[j];
        }
      }
    }
    point.prior -= cost;
  }

  // The damped step from the current point, by an LDLᵀ factorisation.
  void solve(double damping) {
    step_ = current_.gradient;
    factor_ = current_.band;
    for (Index i = 0; i < size_; ++i) {
      const BandRow row = factor_[i];
      const double inverse_pivot = 1 / (row[0] + damping);
      const double entry = step_[i];
      PYINVERSE_UNROLL
      for (int j = 1; j < kWidth; ++j) {
        const double multiple = row[j] * inverse_pivot;
        factor_[i][j] = multiple;
        step_[i + j] -= multiple * entry;
        PYINVERSE_UNROLL
        for (int k = j; k < kWidth; ++k) factor_[i + j][k - j] -= multiple * row[k];
      }
      step_[i] = entry * inverse_pivot;
    }
    for (Index i = size_ - 1; i >= 0; --i) {
      double entry = step_[i];
      PYINVERSE_UNROLL
      for (int j = kWidth - 1; j > 0; --j) entry -= factor_[i][j] * step_[i + j];
      step_[i] = entry;
    }
  }

  const WhittleFit& fit_;
  const Index size_;
  Point current_, trial_;
  std::vector<double> pulls_;  // The gradient of the signal's total power.
  std::vector<double> step_;
  std::vector<BandRow> factor_;
  std::vector<Pack> packs_;
  std::vector<Index> first_pack_;  // Of the cells after each knot.
  std::vector<Index> active_penalties_;
};

inline void fit_whittle(const WhittleFit& fit, const Threads& threads) {
  // Low on purpose: a fit often takes less time than waking a thread does.
  const double row_nanoseconds = 20.0 * fit.cells + 200.0 * fit.knots;
  parallel_for(threads, {fit.rows, row_nanoseconds, 64 * fit.cells}, [&](Ranges& ranges) {
    WhittleFitter fitter(fit);
    for (Index row, end; ranges.next(row, end);) {
      for (; row < end; ++row) fitter.fit_row(row);
    }
  });
}

}  // namespace pyinverse::PYINVERSE_ISA

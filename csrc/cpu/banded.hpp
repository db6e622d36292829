// Banded solves for many signals. Where they share a factor, a lane is a signal.
#pragma once

#include <atomic>

#include "common/band.hpp"
#include "common/buffer.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

// Sweeps two vectors of signals through the factor, a cached block of samples at a time.
template <class T>
class BandSweeper {
  static constexpr Index lanes = kLanes<T>;

 public:
  static constexpr Index kRows = 2 * lanes;

  BandSweeper(const T* band, Index n, Index width)
      : band_(band),
        n_(n),
        width_(width),
        block_(std::max<Index>(128, 2 * width)),
        plane_(block_ + 2 * width),
        work_(2 * plane_) {}

  void solve(const T* b, T* out, Index rows, FiniteCheck<T>& check) const {
    sweep<true>(b, out, rows, check);
    sweep<false>(out, out, rows, check);
  }

 private:
  template <bool forward>
  void sweep(const T* from, T* to, Index rows, FiniteCheck<T>& check) const {
    Vector<T>* const x = work_.data() + width_;
    const Index second = rows > lanes ? lanes : 0;  // A short group is solved twice over.
    for (Index done = 0; done < n_; done += block_) {
      const Index count = std::min(block_, n_ - done), start = forward ? done : n_ - done - count;
      for (Vector<T>* part : {x, x + plane_}) {  // The solved samples that the band still reaches.
        if (done)
          std::copy_n(forward ? part + block_ - width_ : part, width_,
                      part + (forward ? -width_ : block_));
      }
      Vector<T>* const first = forward ? x : x + block_ - count;
      to_lanes(from + start, n_, rows, count, first);
      to_lanes(from + second * n_ + start, n_, rows - second, count, first + plane_);
      for (Index step = 0; step < count; ++step) {
        const Index at = forward ? step : count - 1 - step;
        substitute<forward>(first + at, start + at, std::min(done + step, width_ - 1), check);
      }
      from_lanes(first, count, to + start, n_, rows);
      if (second) from_lanes(first + plane_, count, to + second * n_ + start, n_, rows - second);
    }
  }

  // Far terms go into separate sums, so that only the nearest waits for the sample before.
  template <bool forward>
  PYINVERSE_INLINE void substitute(Vector<T>* x, Index i, Index terms,
                                   FiniteCheck<T>& check) const {
    const Index stride = forward ? 1 - width_ : 1, plane = plane_;
    const T* diagonal = band_ + i * width_;
    Vector<T> sums[4][2] = {{x[0], x[plane]}};
    const auto subtract = [&](Vector<T>* sum, Index k) __attribute__((always_inline)) {
      const Vector<T> weight = broadcast(diagonal[k * stride]);
      sum[0] -= weight * x[forward ? -k : k];
      sum[1] -= weight * x[plane + (forward ? -k : k)];
    };
    Index k = terms;
    for (; k > 4; k -= 4) {
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) subtract(sums[j], k - j);
    }
    PYINVERSE_UNROLL
    for (int v = 0; v < 2; ++v) sums[0][v] += sums[1][v] + (sums[2][v] + sums[3][v]);
    for (; k > 0; --k) subtract(sums[0], k);
    x[0] = sums[0][0] * *diagonal;
    x[plane] = sums[0][1] * *diagonal;
    if constexpr (!forward) check.see(sums[0][0] * *diagonal), check.see(sums[0][1] * *diagonal);
  }

  const T* band_;
  Index n_, width_, block_, plane_;
  Buffer<Vector<T>> work_;
};

template <class T>
bool solve_band(const T* band, Index n, Index width, const T* b, T* out, Index rows,
                const std::int64_t* which, const Threads& threads) {
  std::atomic<bool> finite{true};
  const double nanoseconds = 1.0 * n * (width + 8);
  if (which || rows == 1) {
    parallel_each(threads, rows, nanoseconds, [&](Index r) {
      const T* factor = band + (which ? which[r] : 0) * n * width;
      if (!solve_band_row(factor, n, width, b + r * n, out + r * n)) finite = false;
    });
    return finite;
  }
  constexpr Index group = BandSweeper<T>::kRows;
  parallel_for(threads, {ceil_div(rows, group), nanoseconds, 0}, [&](Ranges& ranges) {
    const BandSweeper<T> sweeper(band, n, width);
    FiniteCheck<T> check;
    for (Index item, end; ranges.next(item, end);) {
      for (Index first = item * group; item < end; ++item, first += group) {
        sweeper.solve(b + first * n, out + first * n, std::min(group, rows - first), check);
      }
    }
    if (!check.all_finite()) finite = false;
  });
  return finite;
}

}  // namespace pyinverse::PYINVERSE_ISA

// Levinson's recursion for many small Hermitian Toeplitz systems, one to a lane.
#pragma once

#include "common/buffer.hpp"
#include "common/levinson.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

// One thread's work on a group of systems, in double precision.
class LevinsonGroup {
  using V = Vector<double>;
  using Z = Complex<V>;
  static constexpr Index lanes = kLanes<double>;

 public:
  LevinsonGroup(Index width, Index rows)
      : width_(width), rows_(rows), memory_((2 + rows) * width) {}

  // For systems from `first` on. `sides` are replaced by the solutions.
  template <class T>
  void solve(const double* columns, T* sides, Index systems, Index first) {
    const Index count = std::min(lanes, systems - first);
    Z* const solutions = &memory_[2 * width_];
    gather(columns + 2 * first, systems, count, width_, memory_.data());
    gather(sides + 2 * first, systems, count, rows_ * width_, solutions);
    levinson_recursion(memory_.data(), &memory_[width_], solutions, width_, rows_, 1);
    for (Index i = 0; i < rows_ * width_; ++i) {
      for (Index lane = 0; lane < count; ++lane) {
        sides[2 * (i * systems + first + lane)] = T(solutions[i].re[lane]);
        sides[2 * (i * systems + first + lane) + 1] = T(solutions[i].im[lane]);
      }
    }
  }

 private:
  // Spare lanes repeat the last system.
  template <class T>
  static void gather(const T* from, Index systems, Index count, Index length, Z* to) {
    for (Index i = 0; i < length; ++i, from += 2 * systems) {
      Z z;
      PYINVERSE_UNROLL
      for (Index lane = 0; lane < lanes; ++lane) {
        z.re[lane] = from[2 * std::min(lane, count - 1)];
        z.im[lane] = from[2 * std::min(lane, count - 1) + 1];
      }
      to[i] = z;
    }
  }

  Index width_, rows_;
  Buffer<Z> memory_;
};

template <class T>
void solve_by_levinson(const double* columns, Index width, Index systems, T* sides, Index rows,
                       const Threads& threads) {
  constexpr Index lanes = kLanes<double>, most_rows = 8;  // They share one recursion's filters.
  const Index groups = ceil_div(systems, lanes), batches = ceil_div(rows, most_rows);
  const double nanoseconds = 1.0 * width * (width + 8) * (1 + std::min(rows, most_rows));
  parallel_each(threads, batches * groups, nanoseconds, [&](Index item) {
    const Index row = item / groups * most_rows;
    LevinsonGroup(width, std::min(most_rows, rows - row))
        .solve(columns, sides + 2 * row * width * systems, systems, item % groups * lanes);
  });
}

}  // namespace pyinverse::PYINVERSE_ISA

// Levinson's recursion for many small Hermitian Toeplitz systems, one to a lane.
#pragma once

#include "common/buffer.hpp"
#include "common/butterflies.hpp"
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
    recurse(memory_.data(), &memory_[width_], solutions);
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

  // Row `order` of the matrix times the first `order` entries of `values`.
  PYINVERSE_INLINE static Z row_product(const Z* column, const Z* values, Index order) {
    V real_real{}, imaginary_imaginary{}, real_imaginary{}, imaginary_real{};
    for (Index i = 0; i < order; ++i) {
      const Z &a = column[order - i], &b = values[i];
      real_real += a.re * b.re;
      imaginary_imaginary += a.im * b.im;
      real_imaginary += a.re * b.im;
      imaginary_real += a.im * b.re;
    }
    return {real_real - imaginary_imaginary, real_imaginary + imaginary_real};
  }

  void recurse(const Z* column, Z* filter, Z* solutions) const {
    V variance = column[0].re;
    filter[0] = {broadcast(1.0), V{}};
    for (Index order = 0; order < width_; ++order) {
      if (order > 0) {
        const Z reflection = row_product(column, filter, order).scaled(-1 / variance);
        filter[order] = Z{};
        for (Index i = 0; i <= order / 2; ++i) {
          const Z low = filter[i], high = filter[order - i];
          filter[i] = low + reflection.times_conjugate(high);
          filter[order - i] = high + reflection.times_conjugate(low);
        }
        variance *= 1 - (reflection.re * reflection.re + reflection.im * reflection.im);
      }
      for (Z* x = solutions; x < solutions + rows_ * width_; x += width_) {
        const Z step = (x[order] - row_product(column, x, order)).scaled(1 / variance);
        x[order] = Z{};
        for (Index i = 0; i <= order; ++i) x[i] = x[i] + step.times_conjugate(filter[order - i]);
      }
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

// Factors and solves of many small matrices, in the layout of common/factor_layout.hpp.
#pragma once

#include <cmath>

#include "common/factor_layout.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block holds the triangles of `members` matrices in shared memory, and factors them four columns
// at a time. A thread is four rows of one matrix, so each load serves four multiply-adds.
//
// The order is rounded up to a multiple of four. The extra rows hold anything, and no row reads a
// later one.
template <class T, int members>
struct GroupCholesky {
  static constexpr int kStride = members | 1;  // Odd, so that one matrix spreads over the banks.
  const T* a;
  Index count;
  int n;
  T* factor;
  std::int8_t* status;

  Index shared_bytes() const { return triangle(whole_quads(n)) * kStride * sizeof(T); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index first = block.number * members;
    const int used = clamped(count - first, members);
    const auto matrix = [&](int member) { return Triangle{block.memory<T>() + member}; };

    block.each(members, [&](int member) {
      if (member < used) status[first + member] = kFactored;
    });
    each_entry(block, used, [&](int member, int i, int j, T value) {
      if (j <= i) matrix(member)(i, j) = value;
    });
    each_entry(block, used, [&](int member, int i, int j, T value) {
      if (j < i) return;
      const Triangle m = matrix(member);
      const T limit = kAsymmetry<T> * (std::abs(m(i, i)) + std::abs(m(j, j)));
      if (!(std::abs(value - m(j, i)) <= limit)) status[first + member] = kNotSymmetric;
    });
    for (int column = 0; column < n; column += 4) {
      const int bands = ceil_div(n - column, 4);
      block.each(bands * members, [&](unsigned t) {
        const int member = t % members;
        if (member >= used || update(matrix(member), column + t / members * 4, column)) return;
        if (status[first + member] == kFactored) status[first + member] = kNotDefinite;
      });
      block.each((bands - 1) * members, [&](unsigned t) {
        const int member = t % members;
        if (member < used) divide(matrix(member), column + 4 + t / members * 4, column);
      });
    }
    T* const result = factor + factor_start<T>(first, n);
    block.each(triangle(n) * members, [&](unsigned t) {
      const int entry = t / members;
      const int member = t % members;
      result[entry * kGroup<T> + member] = member < used ? matrix(member).data[entry * kStride] : 1;
    });
  }

 private:
  struct Triangle {
    T* data;
    PYINVERSE_INLINE T& operator()(unsigned i, unsigned j) const {
      return data[(i * (i + 1) / 2 + j) * kStride];
    }
  };

  // Calls visit(member, row, column, value). A thread asks for all its values before it waits.
  template <class Visit>
  PYINVERSE_INLINE void each_entry(const Block& block, int used, Visit visit) const {
    constexpr int in_flight = 8;
    const T* const from = a + block.number * members * n * n;
    const int entries = used * n * n;
    const int spacing = ceil_div(entries, 32 * in_flight) * 32;
    const Divisor by_order(n);
    block.each(spacing, [&](int t) {
      T values[in_flight];
      PYINVERSE_UNROLL
      for (int k = 0; k < in_flight; ++k) {
        values[k] = t + k * spacing < entries ? from[t + k * spacing] : 0;
      }
      PYINVERSE_UNROLL
      for (int k = 0; k < in_flight; ++k) {
        const int place = t + k * spacing;
        const int row = by_order.quotient(place);
        const int member = by_order.quotient(row);
        if (place < entries) visit(member, row - member * n, place - row * n, values[k]);
      }
    });
  }

  // Takes the earlier columns' share off a 4 × 4 block, and factors it if it is on the diagonal.
  // Returns false if a pivot is too small.
  PYINVERSE_INLINE bool update(const Triangle& m, int row, int column) const {
    T sums[4][4];
    T floors[4];
    const T *own[4], *pivot_rows[4];
    PYINVERSE_UNROLL
    for (int i = 0; i < 4; ++i) {
      own[i] = &m(row + i, 0);
      pivot_rows[i] = &m(column + i, 0);
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) sums[i][j] = j <= i || row > column ? m(row + i, column + j) : 0;
      floors[i] = pivot_floor<T>(n) * std::abs(sums[i][i]);
    }
    PYINVERSE_ROLLED
    for (int start = 0; start < column; start += 4) {
      PYINVERSE_UNROLL
      for (int k = 0; k < 4; ++k) {
        const int at = (start + k) * kStride;
        PYINVERSE_UNROLL
        for (int p = 0; p < 16; ++p) sums[p / 4][p % 4] -= own[p / 4][at] * pivot_rows[p % 4][at];
      }
    }
    const bool definite = row > column || factor_block(sums, floors, n - column);
    PYINVERSE_UNROLL
    for (int p = 0; p < 16; ++p) {
      if (p % 4 <= p / 4 || row > column) m(row + p / 4, column + p % 4) = sums[p / 4][p % 4];
    }
    return definite;
  }

  PYINVERSE_INLINE static bool factor_block(T (&block)[4][4], const T* floors, int rows) {
    bool definite = true;
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) {
      definite &= j >= rows || block[j][j] > floors[j];
      block[j][j] = 1 / std::sqrt(j < rows ? block[j][j] : T(1));
      PYINVERSE_UNROLL
      for (int i = j + 1; i < 4; ++i) {
        block[i][j] *= block[j][j];
        PYINVERSE_UNROLL
        for (int k = j + 1; k <= i; ++k) block[i][k] -= block[i][j] * block[k][j];
      }
    }
    return definite;
  }

  // Solves four rows against the factored block on the diagonal.
  PYINVERSE_INLINE static void divide(const Triangle& m, int row, int column) {
    T solved[4][4];
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) {
      PYINVERSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        T sum = m(row + i, column + j);
        PYINVERSE_UNROLL
        for (int k = 0; k < j; ++k) sum -= solved[i][k] * m(column + j, column + k);
        solved[i][j] = sum * m(column + j, column + j);
      }
    }
    PYINVERSE_UNROLL
    for (int p = 0; p < 16; ++p) m(row + p / 4, column + p % 4) = solved[p / 4][p % 4];
  }
};

// A thread is a right-hand side, and solves four unknowns at a time, so that its loads of the
// factor overlap. A block's rows pass through shared memory, so that their loads coalesce.
template <class T>
struct CholeskySolve {
  static constexpr int kRows = 4 * kGroup<T>;
  static constexpr int kStride = kRows + 1;
  const T* factor;
  int n;
  Signals<T> signals;

  Index shared_bytes() const { return n * kStride * sizeof(T); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index first = block.number * kRows;
    const int rows = clamped(signals.batch - first, kRows);
    const Divisor by_order(n);
    const auto staged = [&](int i) -> T& {
      const int row = by_order.quotient(i);
      return block.memory<T>()[(i - row * n) * kStride + row];
    };
    block.each(rows * n, [&](int i) { staged(i) = signals.x[first * n + i]; });
    block.each(rows, [&](int r) {
      const T* lower = factor + factor_start<T>(signals.which ? signals.which[first + r] : 0, n);
      substitute<false>(lower, block.memory<T>() + r);
      substitute<true>(lower, block.memory<T>() + r);
    });
    block.each(rows * n, [&](int i) {
      const T value = signals.out[first * n + i] = staged(i);
      if (value - value != 0) *signals.failed = 1;
    });
  }

 private:
  // With its unknowns numbered from the last, the transposed system is lower triangular too.
  template <bool transposed>
  PYINVERSE_INLINE void substitute(const T* lower, T* x) const {
    const auto unknown = [&](int i) -> T& { return x[(transposed ? n - 1 - i : i) * kStride]; };
    const auto entry = [&](int i, int k) {
      const unsigned row = transposed ? n - 1 - k : i;
      const unsigned column = transposed ? n - 1 - i : k;
      return lower[(row * (row + 1) / 2 + column) * unsigned(kGroup<T>)];
    };
    for (int start = 0; start < n; start += 4) {
      int rows[4];  // Those past the end repeat the last, and are dropped.
      T sums[4];
      PYINVERSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        rows[i] = start + i < n ? start + i : n - 1;
        sums[i] = unknown(rows[i]);
      }
      PYINVERSE_ROLLED
      for (int k = 0; k < start; k += 4) {
        PYINVERSE_UNROLL
        for (int p = 0; p < 16; ++p)
          sums[p % 4] -= entry(rows[p % 4], k + p / 4) * unknown(k + p / 4);
      }
      PYINVERSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        PYINVERSE_UNROLL
        for (int k = 0; k < i; ++k) sums[i] -= entry(rows[i], rows[k]) * sums[k];
        sums[i] *= entry(rows[i], rows[i]);
      }
      PYINVERSE_UNROLL
      for (int i = 0; i < 4; ++i) {
        if (start + i < n) unknown(start + i) = sums[i];
      }
    }
  }
};

}  // namespace pyinverse::cuda

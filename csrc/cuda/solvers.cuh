// Cholesky factors and solves, and the Sylvester division.
#pragma once

#include "common/band.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block is a group of matrices. It works in shared memory where their triangles fit.
template <class T>
struct GroupCholesky {
  static constexpr int group = kGroup<T>;
  const T* a;
  Index count;
  int n;
  T* factor;
  std::int8_t* status;

  PYINVERSE_INLINE Index shared_bytes() const {
    const Index bytes = triangle(n) * group * sizeof(T);
    return bytes <= kSharedBytes ? bytes : 0;
  }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index first = block.number * group;
    const int used = count - first < group ? count - first : group;
    T* const result = factor + factor_start<T>(first, n);
    T* const work = shared_bytes() ? block.memory<T>() : result;
    const auto at = [&](int i, int j, int g) -> T& { return work[(triangle(i) + j) * group + g]; };
    const auto matrix = [&](int g) { return a + (first + (g < used ? g : used - 1)) * n * n; };
    const auto dot = [&](int i, int j, int g) {
      T sum = at(i, j, g);
      for (int k = 0; k < j; ++k) sum -= at(i, k, g) * at(j, k, g);
      return sum;
    };

    block.each(used, [&](int g) { status[first + g] = kFactored; });
    block.each(group * n * n, [&](int place) {
      const int g = place / (n * n), i = place / n % n, j = place % n;
      if (j > i) return;
      const T* m = matrix(g);
      at(i, j, g) = m[i * n + j];
      const T limit = kAsymmetry<T> * (std::abs(m[i * n + i]) + std::abs(m[j * n + j]));
      if (g < used && !(std::abs(m[i * n + j] - m[j * n + i]) <= limit))
        status[first + g] = kNotSymmetric;
    });
    for (int j = 0; j < n; ++j) {
      block.each(group, [&](int g) {
        const T pivot = dot(j, j, g);
        const bool definite = pivot > pivot_floor<T>(n) * std::abs(at(j, j, g));
        if (g < used && !definite && status[first + g] == kFactored)
          status[first + g] = kNotDefinite;
        at(j, j, g) = 1 / std::sqrt(pivot);
      });
      block.each((n - j - 1) * group, [&](int place) {
        const int i = j + 1 + place / group, g = place % group;
        at(i, j, g) = dot(i, j, g) * at(j, j, g);
      });
    }
    if (work != result) block.each(triangle(n) * group, [&](int i) { result[i] = work[i]; });
  }
};

// A thread is a right-hand side. A block's rows pass through shared memory, so that loads coalesce.
template <class T>
struct CholeskySolve {
  static constexpr int kRows = 32, kStride = kRows + 1;
  const T* factor;
  int n;
  Signals<T> signals;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index first = block.number * kRows;
    const int rows = signals.batch - first < kRows ? signals.batch - first : kRows;
    T* const all = block.memory<T>();
    block.each(rows * n, [&](int i) { all[i % n * kStride + i / n] = signals.x[first * n + i]; });
    block.each(rows, [&](int r) {
      const T* lower = factor + factor_start<T>(signals.which ? signals.which[first + r] : 0, n);
      const auto entry = [&](int i, int k) { return lower[(triangle(i) + k) * kGroup<T>]; };
      T* const x = all + r;
      for (int i = 0; i < n; ++i) {
        T sum = x[i * kStride];
        for (int k = 0; k < i; ++k) sum -= entry(i, k) * x[k * kStride];
        x[i * kStride] = sum * entry(i, i);
      }
      for (int i = n - 1; i >= 0; --i) {
        T sum = x[i * kStride];
        for (int k = i + 1; k < n; ++k) sum -= entry(k, i) * x[k * kStride];
        x[i * kStride] = sum *= entry(i, i);
        if (sum - sum != 0) *signals.failed = 1;
      }
    });
    block.each(rows * n, [&](int i) { signals.out[first * n + i] = all[i % n * kStride + i / n]; });
  }
};

template <class T>
struct BandCholesky {
  T* band;
  Index n, width;
  std::int8_t* status;

  PYINVERSE_INLINE void operator()(Index c) const {
    status[c] = factor_band(band + c * n * width, n, width);
  }
};

template <class T>
struct BandSolve {
  const T* band;
  Index n, width;
  Signals<T> signals;

  PYINVERSE_INLINE void operator()(Index r) const {
    const T* factor = band + (signals.which ? signals.which[r] : 0) * n * width;
    if (!solve_band_row(factor, n, width, signals.x + r * n, signals.out + r * n))
      *signals.failed = 1;
  }
};

// A thread is a column of one matrix.
template <class T>
struct DivideBySums {
  T* q;
  const T *left, *right;
  Index m, n;
  T* smallest;

  PYINVERSE_INLINE void operator()(Index column) const {
    const Index c = column / n;
    T least = std::abs(left[c * m] + right[column]);
    for (Index i = 0; i < m; ++i) {
      const T sum = left[c * m + i] + right[column];
      q[(c * m + i) * n + column % n] /= sum;
      least = std::abs(sum) < least ? std::abs(sum) : least;
    }
    smallest[column] = least;
  }
};

}  // namespace pyinverse::cuda

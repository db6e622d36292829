// Cholesky factors and solves of many small matrices. A lane is a matrix.
#pragma once

#include <atomic>

#include "common/buffer.hpp"
#include "common/factor_layout.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

// Also flags the lanes that hold a NaN or an infinity.
template <class T>
Mask<T> asymmetric_lanes(const Vector<T>* a, Index n) {
  Mask<T> symmetric = ~Mask<T>{};
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j <= i; ++j) {
      const Vector<T> scale = magnitude(a[i * n + i]) + magnitude(a[j * n + j]);
      symmetric &= magnitude(a[i * n + j] - a[j * n + i]) <= kAsymmetry<T> * scale;
    }
  }
  return ~symmetric;
}

// Finishes column j for `rows` rows, which share the loads of row j.
template <int rows, class V>
PYINVERSE_INLINE void eliminate(V* first_row, const V* pivot_row, Index n, Index j) {
  V sums[rows];
  PYINVERSE_UNROLL
  for (int r = 0; r < rows; ++r) sums[r] = first_row[r * n + j];
  for (Index k = 0; k < j; ++k) {
    PYINVERSE_UNROLL
    for (int r = 0; r < rows; ++r) sums[r] -= first_row[r * n + k] * pivot_row[k];
  }
  PYINVERSE_UNROLL
  for (int r = 0; r < rows; ++r) first_row[r * n + j] = sums[r] * pivot_row[j];
}

// In place, in the lower triangle. Returns the lanes that are not definite.
template <class T>
Mask<T> factor_lanes(Vector<T>* a, Index n) {
  Mask<T> definite = ~Mask<T>{};
  for (Index j = 0; j < n; ++j) {
    Vector<T>* row = a + j * n;
    Vector<T> pivot = row[j];
    for (Index k = 0; k < j; ++k) pivot -= row[k] * row[k];
    definite &= pivot > pivot_floor<T>(n) * magnitude(row[j]);
    row[j] = T(1) / square_root<T>(pivot);
    Index i = j + 1;
    for (; i + 6 <= n; i += 6) eliminate<6>(a + i * n, row, n, j);
    for (; i + 2 <= n; i += 2) eliminate<2>(a + i * n, row, n, j);
    if (i < n) eliminate<1>(a + i * n, row, n, j);
  }
  return ~definite;
}

// A lone row is common, and too short a call to hide the cost of filling lanes one by one.
template <class T>
void load_rows(const T* a, Index count, Index size, Vector<T>* to) {
  if (count > 1) return to_lanes(a, size, count, size, to);
  for (Index i = 0; i < size; ++i) to[i] = broadcast(a[i]);
}

template <class T>
void factor_small(const T* a, Index count, Index n, T* factor, std::int8_t* status,
                  const Threads& threads) {
  constexpr Index lanes = kLanes<T>;
  const JobSize size{ceil_div(count, kGroup<T>), 0.15 * n * n * (n + 100), n * n * VECTOR_BYTES};
  parallel_for(threads, size, [&](Ranges& ranges) {
    const Buffer<Vector<T>> work(n * n);
    Mask<T> asymmetric{}, indefinite{};
    for (Index group, end; ranges.next(group, end);) {
      // The last group is filled up, so that solves never read undefined numbers.
      for (Index first = group * kGroup<T>; first < end * kGroup<T>; first += lanes) {
        if (first < count) {
          load_rows(a + first * n * n, count - first, n * n, work.data());
          asymmetric = asymmetric_lanes<T>(work.data(), n);
          indefinite = factor_lanes<T>(work.data(), n);
        }
        T* to = factor + factor_start<T>(first, n);
        for (Index i = 0; i < n; ++i) {
          for (Index j = 0; j <= i; ++j, to += kGroup<T>) store(to, work[i * n + j]);
        }
        for (Index lane = 0; lane < std::min(lanes, count - first); ++lane) {
          status[first + lane] = asymmetric[lane]   ? kNotSymmetric
                                 : indefinite[lane] ? kNotDefinite
                                                    : kFactored;
        }
      }
    }
  });
}

// x = (L Lᵀ)⁻¹ x, the entries of L being `stride` apart.
template <class T>
void substitute(const T* factor, Index stride, Index n, Vector<T>* x) {
  for (Index i = 0; i < n; ++i) {
    const T* row = factor + triangle(i) * stride;
    Vector<T> sum = x[i];
    for (Index k = 0; k < i; ++k) sum -= load(row + k * stride) * x[k];
    x[i] = sum * load(row + i * stride);
  }
  for (Index i = n - 1; i >= 0; --i) {
    const T* row = factor + triangle(i) * stride;
    const Vector<T> value = x[i] *= load(row + i * stride);
    for (Index k = 0; k < i; ++k) x[k] -= load(row + k * stride) * value;
  }
}

template <class T>
bool solve_small(const T* factor, Index n, const T* b, T* out, Index rows,
                 const std::int64_t* which, const Threads& threads) {
  constexpr Index lanes = kLanes<T>;
  std::atomic<bool> finite{true};
  const JobSize size{ceil_div(rows, lanes), 1.0 * n * (n + 10), triangle(n) * VECTOR_BYTES};
  parallel_for(threads, size, [&](Ranges& ranges) {
    const Buffer<Vector<T>> x(n);
    const Buffer<T> gathered(triangle(n) * lanes);
    Index held[lanes];
    std::fill_n(held, lanes, -1);
    FiniteCheck<T> check;
    for (Index item, end; ranges.next(item, end);) {
      for (Index first = item * lanes; item < end; ++item, first += lanes) {
        const Index used = std::min(lanes, rows - first);
        const auto matrix = [&](Index lane) -> Index {
          return which ? which[first + std::min(lane, used - 1)] : 0;
        };
        bool in_place = (used == lanes && matrix(0) % lanes == 0) || (!which && used == 1);
        for (Index lane = 1; lane < used; ++lane) in_place &= matrix(lane) == matrix(0) + lane;
        for (Index lane = 0; !in_place && lane < lanes; ++lane) {
          if (held[lane] == matrix(lane)) continue;
          const T* from = factor + factor_start<T>(held[lane] = matrix(lane), n);
          for (Index k = 0; k < triangle(n); ++k) gathered[k * lanes + lane] = from[k * kGroup<T>];
        }
        load_rows(b + first * n, used, n, x.data());
        substitute(in_place ? factor + factor_start<T>(matrix(0), n) : gathered.data(),
                   in_place ? kGroup<T> : lanes, n, x.data());
        for (Index i = 0; i < n; ++i) check.see(x[i]);
        from_lanes(x.data(), n, out + first * n, n, used);
      }
    }
    if (!check.all_finite()) finite = false;
  });
  return finite;
}

}  // namespace pyinverse::PYINVERSE_ISA

// The Levinson-Durbin recursion.
#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "common/factor_layout.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
T dot(const T* a, const T* b, Index count) {
  constexpr Index lanes = kLanes<T>;
  Vector<T> sums[4] = {};
  Index i = 0;
  for (; i + 4 * lanes <= count; i += 4 * lanes) {
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) sums[j] += load(a + i + j * lanes) * load(b + i + j * lanes);
  }
  T sum = lane_sum<T>(sums[0] + sums[1] + sums[2] + sums[3]);
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

// Levinson's step. `x` holds the solution of this `order`, and then the rest of its right side.
template <class T>
void extend_solution(T* __restrict x, Index order, const T* lags_backwards,
                     const T* __restrict filter, T variance) {
  const T step = (x[order] - dot(x, lags_backwards, order)) / variance;
  x[order] = step;
  for (Index k = 0; k < order; ++k) x[k] += step * filter[order - k];
}

template <class T>
void reflect(T* filter, Index order, T reflection) {
  const Index pairs = (order + 1) / 2;
  T* __restrict low = filter, * __restrict high = filter + order;
  for (Index k = 0; k < pairs; ++k) {
    const T a = low[k], b = high[-k];
    low[k] = a + reflection * b;
    high[-k] = b + reflection * a;
  }
  if (order % 2 == 0) filter[pairs] *= 1 + reflection;
}

template <class T>
Index durbin_recursion(const T* autocovariance, Index n, T* filter, T* variances, T* sides,
                       Index side_count, const Threads& threads) {
  // Products of numbers this small would be subnormal, and slow.
  constexpr T negligible = kEpsilon<T> * kEpsilon<T>;
  std::vector<T> backwards(n);
  for (Index k = 0; k < n; ++k) {
    const T lag = autocovariance[k];
    backwards[n - 1 - k] = std::abs(lag) > negligible * std::abs(autocovariance[0]) ? lag : 0;
  }
  std::fill_n(filter, n, T(0));
  filter[0] = 1;
  variances[0] = autocovariance[0];
  for (Index side = 0; side < side_count; ++side) sides[side * n] /= variances[0];
  for (Index order = 1; order < n; ++order) {
    const T variance = variances[order - 1];
    if (variance == 0 || variance - variance != 0) return order;
    if (order % 8192 == 0 && threads.interrupted()) throw Interrupted{};
    const T reflection = -dot(filter, &backwards[n - 1 - order], order) / variance;
    variances[order] = variance * (1 - reflection) * (1 + reflection);
    if (std::abs(reflection) >= negligible) reflect(filter, order, reflection);
    for (Index side = 0; side < side_count; ++side) {
      extend_solution(sides + side * n, order, &backwards[n - 1 - order], filter, variances[order]);
    }
  }
  return n;
}

// For up to a vector of definite matrices, one to a lane. `memory` holds 3 n vectors.
template <class T>
void durbin_in_lanes(const T* autocovariances, Index rows, Index n, T* filters, T* variances,
                     Vector<T>* memory) {
  using V = Vector<T>;
  V *const lags = memory, *const filter = memory + n, *const errors = memory + 2 * n;
  to_lanes(autocovariances, n, rows, n, lags);
  filter[0] = V{} + 1;
  errors[0] = lags[0];
  V residual = n > 1 ? lags[1] : V{};  // Of the last filter, at the next lag.
  for (Index order = 1; order < n; ++order) {
    const V reflection = -residual / errors[order - 1];
    errors[order] = errors[order - 1] * (1 - reflection) * (1 + reflection);
    filter[order] = V{};
    // The next residual is summed in the same pass. The last is unused, and reads `filter[0]`.
    V sums[4] = {};
    const auto reflect_pair = [&](Index k, V* own) {
      const V low = filter[k], high = filter[order - k];
      own[0] += (filter[k] = low + reflection * high) * lags[order + 1 - k];
      own[1] += (filter[order - k] = high + reflection * low) * lags[k + 1];
    };
    Index k = 0;
    for (; 2 * (k + 1) < order; k += 2) reflect_pair(k, sums), reflect_pair(k + 1, sums + 2);
    if (2 * k < order) reflect_pair(k++, sums);
    if (2 * k == order) sums[0] += (filter[k] *= 1 + reflection) * lags[k + 1];
    residual = sums[0] + sums[1] + sums[2] + sums[3];
  }
  from_lanes(filter, n, filters, n, rows);
  from_lanes(errors, n, variances, n, rows);
}

template <class T>
Index durbin_rows(const T* autocovariances, Index rows, Index n, T* filters, T* variances, T* sides,
                  Index side_count, const Threads& threads) {
  if (rows == 1)
    return durbin_recursion(autocovariances, n, filters, variances, sides, side_count, threads);
  constexpr Index lanes = kLanes<T>;
  const JobSize size{ceil_div(rows, lanes), 0.5 * n * n, 3 * n * VECTOR_BYTES};
  parallel_for(threads, size, [&](Ranges& ranges) {
    Buffer<Vector<T>> memory(3 * n);
    for (Index group, end; ranges.next(group, end);) {
      for (; group < end; ++group) {
        const Index at = group * lanes * n;
        durbin_in_lanes(autocovariances + at, std::min(lanes, rows - group * lanes), n,
                        filters + at, variances + at, memory.data());
      }
    }
  });
  return n;
}

}  // namespace pyinverse::PYINVERSE_ISA

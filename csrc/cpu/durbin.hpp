// The Levinson-Durbin recursion.
#pragma once

#include <vector>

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

template <class T>
Index durbin_recursion(const T* autocovariance, Index n, T* filter, T* variances,
                       const Threads& threads) {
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
  for (Index order = 1; order < n; ++order) {
    const T variance = variances[order - 1];
    if (variance == 0 || variance - variance != 0) return order;
    if (order % 8192 == 0 && threads.interrupted()) throw Interrupted{};
    const T reflection = -dot(filter, &backwards[n - 1 - order], order) / variance;
    variances[order] = variance * (1 - reflection) * (1 + reflection);
    if (std::abs(reflection) < negligible) continue;
    const Index pairs = (order + 1) / 2;
    T* __restrict low = filter, * __restrict high = filter + order;
    for (Index k = 0; k < pairs; ++k) {
      const T a = low[k], b = high[-k];
      low[k] = a + reflection * b;
      high[-k] = b + reflection * a;
    }
    if (order % 2 == 0) filter[pairs] *= 1 + reflection;
  }
  return n;
}

}  // namespace pyinverse::PYINVERSE_ISA

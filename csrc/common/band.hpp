// A banded Cholesky factor and solve by one thread. cpu/kernels.hpp gives the layout.
#pragma once

#include <cmath>

#include "common/factor_layout.hpp"

namespace pyinverse {

template <class T>
PYINVERSE_INLINE FactorStatus factor_band(T* band, Index n, Index width) {
  for (Index j = 0; j < n; ++j) {
    T* __restrict column = band + j * width;
    const T diagonal = column[0];
    for (Index k = 1; k < width && k <= j; ++k) {
      const T* __restrict earlier = band + (j - k) * width + k;
      const T weight = earlier[0];
      for (Index i = 0; i < width - k; ++i) column[i] -= weight * earlier[i];
    }
    if (!(column[0] > pivot_floor<T>(width) * std::abs(diagonal))) return kNotDefinite;
    const T inverse = column[0] = 1 / std::sqrt(column[0]);
    for (Index i = 1; i < width; ++i) column[i] *= inverse;
  }
  return kFactored;
}

// The nearest term comes last in each sum, because the step before has only just produced it.
// Returns whether the solution is finite.
template <class T>
PYINVERSE_INLINE bool solve_band_row(const T* band, Index n, Index width, const T* b, T* x) {
  for (Index i = 0; i < n; ++i) {
    T sum = b[i];
    for (Index k = i < width ? i : width - 1; k > 0; --k) {
      sum -= band[(i - k) * width + k] * x[i - k];
    }
    x[i] = sum * band[i * width];
  }
  bool finite = true;
  for (Index i = n - 1; i >= 0; --i) {
    T sum = x[i];
    for (Index k = (n - i < width ? n - i : width) - 1; k > 0; --k) {
      sum -= band[i * width + k] * x[i + k];
    }
    x[i] = sum * band[i * width];
    finite &= x[i] - x[i] == 0;
  }
  return finite;
}

}  // namespace pyinverse

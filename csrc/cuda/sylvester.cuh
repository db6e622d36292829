// The division in a Sylvester solve.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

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

// The Cholesky factors of many small matrices, as every back end stores them.
//
// The array is (groups, n (n + 1) / 2, kGroup): a group interleaves the lower triangles of kGroup
// matrices, row by row, with each diagonal entry inverted.
#pragma once

#include <limits>

#include "common/portable.hpp"

namespace pyinverse {

template <class T>
constexpr Index kGroup = 64 / sizeof(T);

// As in pyinverse/backends/contract.py.
enum FactorStatus { kFactored, kNotDefinite, kNotSymmetric };

PYINVERSE_INLINE constexpr Index triangle(Index n) { return n * (n + 1) / 2; }

// Where the first entry of a matrix lies; the others follow kGroup apart.
template <class T>
PYINVERSE_INLINE Index factor_start(Index matrix, Index n) {
  return matrix / kGroup<T> * triangle(n) * kGroup<T> + matrix % kGroup<T>;
}

template <class T>
constexpr T kEpsilon = std::numeric_limits<T>::epsilon();

// A pivot under this share of its diagonal entry is rounding error.
template <class T>
PYINVERSE_INLINE T pivot_floor(Index terms) {
  return kEpsilon<T> * T(terms < 16 ? terms : 16);
}

// Mirrored entries may differ by this share of the sum of their diagonal entries.
template <class T>
constexpr T kAsymmetry = sizeof(T) == 4 ? T(1e-4) : T(1e-7);

}  // namespace pyinverse

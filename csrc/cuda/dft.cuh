// Transforms of up to 32 points in one thread's registers.
//
// On the device every loop here unrolls, and each root of unity becomes a constant in the code.
#pragma once

#include "common/butterflies.hpp"

namespace pyinverse::cuda {

// exp(2πi k / n) for each k below n.
template <class T, int n>
struct Roots {
  Complex<T> values[n] = {};

  PYINVERSE_INLINE constexpr Roots() {
    for (int k = 0; k < n; ++k) {
      // Whole quarter turns are exact, and leave at most π/4 to Taylor's series.
      const int quarters = (8 * k + n) / (2 * n);
      const double angle = 1.57079632679489661923 * (4 * k - quarters * n) / n;
      double cosine = 1;
      double sine = 1;
      for (int term = 20; term > 0; term -= 2) {
        cosine = 1 - cosine * angle * angle / (term * (term - 1));
        sine = 1 - sine * angle * angle / (term * (term + 1));
      }
      Complex<T> root{T(cosine), T(sine * angle)};
      for (int turn = 0; turn < quarters; ++turn) root = {-root.im, root.re};
      values[k] = root;
    }
  }

  // z times root k, or times its conjugate when inverting.
  template <bool inverse>
  PYINVERSE_INLINE Complex<T> rotate(Complex<T> z, int k) const {
    if (k == 0) return z;
    if (4 * k == n) return inverse ? Complex<T>{z.im, -z.re} : Complex<T>{-z.im, z.re};
    return inverse ? z.times_conjugate(values[k]) : z * values[k];
  }
};

// As small_dft, for products of its radices.
template <class T, int radix, bool inverse>
PYINVERSE_INLINE void register_dft(Complex<T>* z) {
  if constexpr (radix <= 4) {
    small_dft<T, radix, inverse>(z);
  } else {
    constexpr int outer = radix % 4 == 0 ? 4 : 3;
    constexpr int inner = radix / outer;
    constexpr Roots<T, radix> roots;
    Complex<T> parts[outer][inner];
    PYINVERSE_UNROLL
    for (int j = 0; j < inner; ++j) {
      Complex<T> comb[outer];
      PYINVERSE_UNROLL
      for (int q = 0; q < outer; ++q) comb[q] = z[q * inner + j];
      small_dft<T, outer, inverse>(comb);
      PYINVERSE_UNROLL
      for (int q = 0; q < outer; ++q) parts[q][j] = roots.template rotate<inverse>(comb[q], q * j);
    }
    PYINVERSE_UNROLL
    for (int q = 0; q < outer; ++q) {
      register_dft<T, inner, inverse>(parts[q]);
      PYINVERSE_UNROLL
      for (int p = 0; p < inner; ++p) z[p * outer + q] = parts[q][p];
    }
  }
}

}  // namespace pyinverse::cuda

// Levinson's recursion for a Hermitian Toeplitz system. V is double, or a vector of systems.
#pragma once

#include "common/butterflies.hpp"

namespace pyinverse {

// Row `order` of the matrix times the first `order` entries of `values`.
template <class V>
PYINVERSE_INLINE Complex<V> toeplitz_row_product(const Complex<V>* column, const Complex<V>* values,
                                                 Index order, Index stride) {
  V real_real{}, imaginary_imaginary{}, real_imaginary{}, imaginary_real{};
  for (Index i = 0; i < order; ++i) {
    const Complex<V>&a = column[(order - i) * stride], &b = values[i * stride];
    real_real += a.re * b.re;
    imaginary_imaginary += a.im * b.im;
    real_imaginary += a.re * b.im;
    imaginary_real += a.im * b.re;
  }
  return {real_real - imaginary_imaginary, real_imaginary + imaginary_real};
}

// Solutions replace the (rows, width) `sides`. `filter` is scratch. All have entries `stride`
// apart.
template <class V>
PYINVERSE_INLINE void levinson_recursion(const Complex<V>* column, Complex<V>* filter,
                                         Complex<V>* sides, Index width, Index rows, Index stride) {
  using Z = Complex<V>;
  V variance = column[0].re;
  filter[0] = {V{} + 1, V{}};
  for (Index order = 0; order < width; ++order) {
    if (order > 0) {
      const Z reflection =
          toeplitz_row_product(column, filter, order, stride).scaled(-1 / variance);
      filter[order * stride] = Z{};
      for (Index i = 0; i <= order / 2; ++i) {
        const Z low = filter[i * stride], high = filter[(order - i) * stride];
        filter[i * stride] = low + reflection.times_conjugate(high);
        filter[(order - i) * stride] = high + reflection.times_conjugate(low);
      }
      variance *= 1 - (reflection.re * reflection.re + reflection.im * reflection.im);
    }
    for (Index row = 0; row < rows; ++row) {
      Z* const x = sides + row * width * stride;
      const Z misfit = x[order * stride] - toeplitz_row_product(column, x, order, stride);
      const Z step = misfit.scaled(1 / variance);
      x[order * stride] = Z{};
      for (Index i = 0; i <= order; ++i) {
        x[i * stride] = x[i * stride] + step.times_conjugate(filter[(order - i) * stride]);
      }
    }
  }
}

}  // namespace pyinverse

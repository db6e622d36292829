// FFT butterflies. V is the scalar type T or a vector of it.
#pragma once

#include "common/portable.hpp"

namespace pyinverse {

template <class V>
struct Complex {
  V re, im;

  PYINVERSE_INLINE Complex operator+(const Complex& b) const { return {re + b.re, im + b.im}; }
  PYINVERSE_INLINE Complex operator-(const Complex& b) const { return {re - b.re, im - b.im}; }
  PYINVERSE_INLINE Complex operator*(const Complex& b) const {
    return {re * b.re - im * b.im, re * b.im + im * b.re};
  }
  PYINVERSE_INLINE Complex times_conjugate(const Complex& b) const {
    return {re * b.re + im * b.im, im * b.re - re * b.im};
  }
  template <class T>
  PYINVERSE_INLINE Complex scaled(T factor) const {
    return {re * factor, im * factor};
  }
};

// (plus, minus) = a ± i b, or a ∓ i b when inverting.
template <bool inverse, class V>
PYINVERSE_INLINE void rotate_pair(Complex<V> a, Complex<V> b, Complex<V>& plus, Complex<V>& minus) {
  (inverse ? minus : plus) = {a.re - b.im, a.im + b.re};
  (inverse ? plus : minus) = {a.re + b.im, a.im - b.re};
}

// z[q] = Σ_j z[j] exp(±2πi jq / radix), with the minus sign when inverting.
template <class T, int radix, bool inverse, class V>
PYINVERSE_INLINE void small_dft(Complex<V>* z) {
  if constexpr (radix == 2) {
    const auto sum = z[0] + z[1];
    z[1] = z[0] - z[1];
    z[0] = sum;
  } else if constexpr (radix == 3) {
    constexpr T sine = T(0.86602540378443864676);
    const auto sum = z[1] + z[2];
    rotate_pair<inverse>(z[0] - sum.scaled(T(0.5)), (z[1] - z[2]).scaled(sine), z[1], z[2]);
    z[0] = z[0] + sum;
  } else if constexpr (radix == 4) {
    const auto even = z[0] + z[2], odd = z[1] + z[3];
    rotate_pair<inverse>(z[0] - z[2], z[1] - z[3], z[1], z[3]);
    z[0] = even + odd;
    z[2] = even - odd;
  } else if constexpr (radix == 5) {
    constexpr T cos1 = T(0.30901699437494742410), cos2 = T(-0.80901699437494742410);
    constexpr T sin1 = T(0.95105651629515357212), sin2 = T(0.58778525229247312917);
    const auto sum1 = z[1] + z[4], sum2 = z[2] + z[3], gap1 = z[1] - z[4], gap2 = z[2] - z[3];
    rotate_pair<inverse>(z[0] + sum1.scaled(cos1) + sum2.scaled(cos2),
                         gap1.scaled(sin1) + gap2.scaled(sin2), z[1], z[4]);
    rotate_pair<inverse>(z[0] + sum1.scaled(cos2) + sum2.scaled(cos1),
                         gap1.scaled(sin2) - gap2.scaled(sin1), z[2], z[3]);
    z[0] = z[0] + sum1 + sum2;
  } else if constexpr (radix == 6) {
    // 2 and 3 are coprime, so this order of inputs and outputs needs no twiddles in between.
    Complex<V> even[3] = {z[0] + z[3], z[2] + z[5], z[4] + z[1]};
    Complex<V> odd[3] = {z[0] - z[3], z[2] - z[5], z[4] - z[1]};
    small_dft<T, 3, inverse>(even);
    small_dft<T, 3, inverse>(odd);
    z[0] = even[0], z[4] = even[1], z[2] = even[2];
    z[3] = odd[0], z[1] = odd[1], z[5] = odd[2];
  } else if constexpr (radix == 7) {
    constexpr T cos1 = T(0.62348980185873353053), sin1 = T(0.78183148246802980871);
    constexpr T cos2 = T(-0.22252093395631440429), sin2 = T(0.97492791218182360702);
    constexpr T cos3 = T(-0.90096886790241912624), sin3 = T(0.43388373911755812048);
    const auto sum1 = z[1] + z[6], sum2 = z[2] + z[5], sum3 = z[3] + z[4];
    const auto gap1 = z[1] - z[6], gap2 = z[2] - z[5], gap3 = z[3] - z[4];
    rotate_pair<inverse>(z[0] + sum1.scaled(cos1) + sum2.scaled(cos2) + sum3.scaled(cos3),
                         gap1.scaled(sin1) + gap2.scaled(sin2) + gap3.scaled(sin3), z[1], z[6]);
    rotate_pair<inverse>(z[0] + sum1.scaled(cos2) + sum2.scaled(cos3) + sum3.scaled(cos1),
                         gap1.scaled(sin2) - gap2.scaled(sin3) - gap3.scaled(sin1), z[2], z[5]);
    rotate_pair<inverse>(z[0] + sum1.scaled(cos3) + sum2.scaled(cos1) + sum3.scaled(cos2),
                         gap1.scaled(sin3) - gap2.scaled(sin1) + gap3.scaled(sin2), z[3], z[4]);
    z[0] = z[0] + sum1 + sum2 + sum3;
  }
}

// Splits a polynomial modulo x^radix - r^radix into its values at the roots, or joins it again
// (times `radix`). powers[j - 1] is r^j.
template <class T, int radix, bool inverse, class V>
PYINVERSE_INLINE void butterfly(Complex<V>* z, const Complex<V>* powers) {
  if constexpr (inverse) small_dft<T, radix, true>(z);
  PYINVERSE_UNROLL
  for (int j = 1; j < radix; ++j) {
    z[j] = inverse ? z[j].times_conjugate(powers[j - 1]) : z[j] * powers[j - 1];
  }
  if constexpr (!inverse) small_dft<T, radix, false>(z);
}

}  // namespace pyinverse

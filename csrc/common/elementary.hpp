// Logarithm, sine and exponential from multiplies and adds, so that they vectorise.
//
// `Ops` says how a scalar or a vector type converts: see ScalarOps.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "common/portable.hpp"

namespace pyinverse {

template <class To, class From>
PYINVERSE_INLINE To reinterpreted(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

struct ScalarOps {
  using Word = std::uint32_t;
  using Float = float;

  // For words under 2^31.
  PYINVERSE_INLINE static Float to_float(Word word) { return Float(std::int32_t(word)); }
  PYINVERSE_INLINE static Float root(Float x) { return sqrtf(x); }
  PYINVERSE_INLINE static void multiply(Word a, std::uint32_t b, Word& high, Word& low) {
    const std::uint64_t product = std::uint64_t{a} * b;
    high = Word(product >> 32);
    low = Word(product);
  }
};

// For positive normal x, by the series of atanh on a mantissa within [1/√2, √2).
template <class Ops>
PYINVERSE_INLINE typename Ops::Float logarithm(typename Ops::Float x) {
  using Float = typename Ops::Float;
  constexpr std::uint32_t lowest = 0x3f3504f3, one = 0x3f800000;
  const auto shifted = reinterpreted<typename Ops::Word>(x) + (one - lowest);
  const Float exponent = Ops::to_float(shifted >> 23) - 127.0f;
  const Float mantissa = reinterpreted<Float>((shifted & 0x7fffffu) + lowest);
  const Float t = (mantissa - 1.0f) / (mantissa + 1.0f), t2 = t * t;
  return exponent * 0.69314718056f +
         t * (2.0f + t2 * (2.0f / 3 + t2 * (2.0f / 5 + t2 * (2.0f / 7 + t2 * (2.0f / 9)))));
}

// For |x| ≤ π/2, by Taylor's series.
template <class Float>
PYINVERSE_INLINE void sine_and_cosine(Float x, Float& sine, Float& cosine) {
  const Float y = x * x;
  sine = x * (1.0f + y * (-1.0f / 6 +
                          y * (1.0f / 120 +
                               y * (-1.0f / 5040 + y * (1.0f / 362880 + y * (-1.0f / 39916800))))));
  cosine =
      1.0f +
      y * (-0.5f + y * (1.0f / 24 +
                        y * (-1.0f / 720 +
                             y * (1.0f / 40320 + y * (-1.0f / 3628800 + y * (1.0f / 479001600))))));
}

// exp of x clamped to ±limit. V is T or a vector of it, and Bits the unsigned type of V's layout.
template <class T, class Bits, int limit = 60, class V>
PYINVERSE_INLINE V exponential(V x) {
  constexpr bool single = sizeof(T) == 4;
  constexpr int mantissa_bits = single ? 23 : 52, degree = single ? 7 : 13;
  // Adding this rounds to an integer, and leaves that plus the exponent's bias in the low bits.
  constexpr T rounder = single ? T(12582912.0 + 127) : T(6755399441055744.0 + 1023);
  x = x > T(limit) ? V{} + T(limit) : x;
  x = x < T(-limit) ? V{} - T(limit) : x;
  const V rounded = x * T(1.4426950408889634) + rounder, k = rounded - rounder;
  const V r = x - k * T(0.693359375) + k * T(2.1219444005469058e-4);
  V series = V{} + T(1);
  PYINVERSE_UNROLL
  for (int term = degree; term > 0; --term) series = T(1) + series * (r * (T(1) / term));
  return series * reinterpreted<V>(reinterpreted<Bits>(rounded) << mantissa_bits);
}

}  // namespace pyinverse

// What common/elementary.hpp and common/philox.hpp need of a vector.
#pragma once

#include "common/langevin.hpp"
#include "cpu/lanes.hpp"

#if defined(__SSE2__) && !defined(__AVX2__)
#include <emmintrin.h>
#endif

namespace pyinverse::PYINVERSE_ISA {

template <class T>
using Bits = Vector<ScalarBits<T>>;

struct VectorOps {
  using Word = Vector<std::uint32_t>;
  using Float = Vector<float>;

  PYINVERSE_INLINE static Float to_float(Word word) {
    return __builtin_convertvector((Vector<std::int32_t>)word, Float);
  }
  PYINVERSE_INLINE static Float root(Float x) { return square_root<float>(x); }

  PYINVERSE_INLINE static void multiply(Word a, std::uint32_t b, Word& high, Word& low) {
    const Wide even = multiply_low_halves((Wide)a, b), odd = multiply_low_halves((Wide)a >> 32, b);
    high = alternate(even >> 32, odd);
    low = alternate(even, odd << 32);
  }

 private:
  using Wide = Vector<std::uint64_t>;

  // GCC 12 does not see that a product of masked words needs only one instruction.
  PYINVERSE_INLINE static Wide multiply_low_halves(Wide a, std::uint32_t b) {
#if VECTOR_BYTES == 64 && defined(__AVX512F__)
    return (Wide)_mm512_maskz_mul_epu32(-1, (__m512i)a, _mm512_set1_epi32(b));
#elif VECTOR_BYTES == 32
    return (Wide)_mm256_mul_epu32((__m256i)a, _mm256_set1_epi32(b));
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
    return (Wide)_mm_mul_epu32((__m128i)a, _mm_set1_epi32(b));
#else
    return (a & 0xffffffff) * b;
#endif
  }

  struct Alternate {
    static constexpr int source(int lane) { return lane + lane % 2 * kLanes<float>; }
  };

  PYINVERSE_INLINE static Word alternate(Wide even, Wide odd) {
    return shuffle<std::uint32_t, Alternate>((Word)even, (Word)odd,
                                             std::make_integer_sequence<int, kLanes<float>>{});
  }
};

}  // namespace pyinverse::PYINVERSE_ISA

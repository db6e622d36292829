// The passes of an FFT over complex vectors. common/fft_tables.hpp explains the levels.
#pragma once

#include "common/butterflies.hpp"
#include "common/fft_tables.hpp"
#include "cpu/prefetch.hpp"
#include "cpu/simd.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
using ComplexVector = Complex<Vector<T>>;

// Once. The compiler would load each part for both of its products.
template <class V>
PYINVERSE_INLINE Complex<V> loaded(const Complex<V>& from) {
  V re = from.re, im = from.im;
  keep_in_register(re);
  keep_in_register(im);
  return {re, im};
}

// Each butterfly prefetches a little. A burst would wait for the cache's few miss buffers.
template <class T, int radix, bool inverse, class Prefetching>
__attribute__((noinline)) void radix_pass(const FftLevel<T>& level, Index first, Index count,
                                          ComplexVector<T>* z, Index width, Prefetching& shared) {
  shared.check();
  Prefetching prefetcher = shared;  // In registers.
  using Z = ComplexVector<T>;
  constexpr Index stride = 2 * (radix - 1);
  const Index part = level.part, period = level.period;
  const T *const table = level.powers.data(), *const table_end = table + period * stride;
  const T* from = table + (first < period ? first : first % period) * stride;
  for (; count > 0; --count, z += radix * part - width) {
    Z powers[radix - 1];
    PYINVERSE_UNROLL
    for (int j = 0; j < radix - 1; ++j) {
      powers[j] = {broadcast(from[2 * j]), broadcast(from[2 * j + 1])};
    }
    from = from + stride == table_end ? table : from + stride;
    const Z* const end = z + width;
    do {
      prefetcher.template advance<kCacheLine>();
      Z values[radix];
      PYINVERSE_UNROLL
      for (int j = 0; j < radix; ++j) values[j] = loaded(z[j * part]);
      butterfly<T, radix, inverse>(values, powers);
      PYINVERSE_UNROLL
      for (int j = 0; j < radix; ++j) {
        z[j * part].re = values[j].re;
        z[j * part].im = values[j].im;
      }
    } while (++z != end);
  }
  shared = prefetcher;
}

// Does the first `width` butterflies, or all, of `count` blocks from number `first` on.
template <bool inverse, class T, class Prefetching = NoPrefetcher>
void fft_pass(const FftLevel<T>& level, Index first, Index count, ComplexVector<T>* z,
              Index width = 0, Prefetching&& prefetcher = {}) {
  if (width == 0) width = level.part;
  switch (level.radix) {
    case 2:
      return radix_pass<T, 2, inverse>(level, first, count, z, width, prefetcher);
    case 3:
      return radix_pass<T, 3, inverse>(level, first, count, z, width, prefetcher);
    case 4:
      return radix_pass<T, 4, inverse>(level, first, count, z, width, prefetcher);
    case 5:
      return radix_pass<T, 5, inverse>(level, first, count, z, width, prefetcher);
    case 6:
      return radix_pass<T, 6, inverse>(level, first, count, z, width, prefetcher);
    default:
      return radix_pass<T, 7, inverse>(level, first, count, z, width, prefetcher);
  }
}

// Transforms each lane on its own, depth first. `z` is block number `block` of level `depth`.
template <bool inverse, class T, class Prefetching>
void cyclic_fft(const CyclicTables<T>& tables, ComplexVector<T>* z, Prefetching& prefetcher,
                Index depth = 0, Index block = 0) {
  const Index bottom = tables.levels.size();
  if (depth == bottom) return;
  const FftLevel<T>& level = tables.levels[depth];
  if (depth < tables.cached_level) {
    if (!inverse) fft_pass<false>(level, block, 1, z, 0, prefetcher);
    for (int q = 0; q < level.radix; ++q) {
      cyclic_fft<inverse>(tables, z + q * level.part, prefetcher, depth + 1,
                          block * level.radix + q);
    }
    if (inverse) fft_pass<true>(level, block, 1, z, 0, prefetcher);
    return;
  }
  const std::uint32_t size = level.radix * level.part;
  for (Index step = depth; step < bottom; ++step) {
    const FftLevel<T>& own = tables.levels[inverse ? bottom - 1 - step + depth : step];
    const Index count = size / std::uint32_t(own.radix * own.part);
    fft_pass<inverse>(own, block * count, count, z, 0, prefetcher);
  }
}

}  // namespace pyinverse::PYINVERSE_ISA

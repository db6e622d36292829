// The convolution FFT: forward, multiply and inverse in one depth-first walk, with no reordering.
// fft_tables.hpp explains the transform.
#pragma once

#include "cpu/fft_passes.hpp"
#include "cpu/prefetch.hpp"
#include "cpu/simd.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class Fft {
 public:
  using Z = Complex<Vector<T>>;

  explicit Fft(const Extent& tile) : tables_(tile, lanes) {}

  Index vectors() const { return tables_.vectors; }

  // Replaces a tile of taps by the spectrum that `correlate` takes.
  void to_spectrum(Z* tile) const {
    Prefetcher nothing;
    walk<false>(0, 0, tile, nullptr, nothing);
  }

  void correlate(Z* tile, const Z* spectrum, Prefetcher& prefetcher) const {
    walk<true>(0, 0, tile, spectrum, prefetcher);
  }

  // The same result, with all threads on the one tile.
  void correlate(Z* tile, const Z* spectrum, const Threads& threads) const {
    Index depth = 0, blocks = 1;
    for (; depth < tables_.cached_level && blocks < 4 * threads.workers; ++depth) {
      shared_pass<false>(tables_.levels[depth], tile, threads);
      blocks *= tables_.levels[depth].radix;
    }
    const Index size = vectors() / blocks;
    parallel_each(threads, blocks, 12.0 * size, [&](Index block) {
      Prefetcher nothing;
      walk<true>(depth, block, tile + block * size, spectrum + block * size, nothing);
    });
    while (depth > 0) shared_pass<true>(tables_.levels[--depth], tile, threads);
  }

 private:
  using Level = FftLevel<T>;
  static constexpr int lanes = kLanes<T>;
  static constexpr int outer = leaf_outer_radix(lanes), inner = leaf_inner_radix(lanes);

  // Handles block number `block` of level `depth`. `z` and `spectrum` point at that block.
  template <bool round_trip>
  void walk(Index depth, Index block, Z* z, const Z* spectrum, Prefetcher& prefetcher) const {
    const Level* levels = tables_.levels.data();
    if (depth < tables_.cached_level) {
      const Level& level = levels[depth];
      fft_pass<false>(level, block, 1, z);
      for (int q = 0; q < level.radix; ++q) {
        const Index start = q * level.part;
        walk<round_trip>(depth + 1, block * level.radix + q, z + start,
                         round_trip ? spectrum + start : nullptr, prefetcher);
      }
      if (round_trip) fft_pass<true>(level, block, 1, z);
      return;
    }
    const Index bottom = tables_.levels.size();
    Index count = 1;
    for (Index d = depth; d < bottom; count *= levels[d++].radix) {
      fft_pass<false>(levels[d], block * count, count, z);
    }
    leaves<round_trip>(block * count / lanes, count / lanes, z, spectrum, prefetcher);
    if (!round_trip) return;
    for (Index d = bottom - 1, parts = 1; d >= depth; --d) {
      parts *= levels[d].radix;
      const Index blocks = std::uint32_t(count) / std::uint32_t(parts);
      fft_pass<true>(levels[d], block * blocks, blocks, z);
    }
  }

  template <bool inverse>
  void shared_pass(const Level& level, Z* tile, const Threads& threads) const {
    parallel_for(threads, {vectors() / level.radix, 1.0 * level.radix, 0}, [&](Ranges& ranges) {
      for (Index next, end; ranges.next(next, end);) {
        while (next < end) {
          const Index block = next / level.part, at = next % level.part;
          const Index width = std::min(end - next, level.part - at);
          fft_pass<inverse>(level, block, 1, tile + block * level.radix * level.part + at, width);
          next += width;
        }
      }
    });
  }

  template <bool round_trip>
  void leaves(Index first, Index count, Z* z, const Z* spectrum, Prefetcher& prefetcher) const {
    const Index period = tables_.leaf_period;
    const auto* table = reinterpret_cast<const Z*>(tables_.leaf_powers.data());
    Index phase = first < period ? first : first % period;
    for (Index leaf = 0; leaf < count; ++leaf, z += lanes) {
      const Z* powers = table + phase * (lanes - 1);
      if (++phase == period) phase = 0;
      if constexpr (round_trip) {
        prefetcher.advance<lanes * sizeof(Z)>();
        correlate_leaf(z, powers, spectrum + leaf * lanes);
      } else {
        spectrum_leaf(z, powers);
      }
    }
  }

  PYINVERSE_INLINE static void correlate_leaf(Z* z, const Z* powers, const Z* spectrum) {
    Z values[lanes];
    transposed(z, values);
    outer_butterflies<false>(values, powers);
    PYINVERSE_UNROLL
    for (int start = 0; start < lanes; start += inner) {
      const Z* part_powers = inner_powers(powers, start);
      butterfly<T, inner, false>(values + start, part_powers);
      PYINVERSE_UNROLL
      for (int j = start; j < start + inner; ++j) values[j] = values[j] * spectrum[j];
      butterfly<T, inner, true>(values + start, part_powers);
    }
    outer_butterflies<true>(values, powers);
    transposed(values, z);
  }

  // The conjugate turns convolution into correlation, and the scale undoes the round trip's.
  void spectrum_leaf(Z* z, const Z* powers) const {
    const T scale = T(1) / T(vectors() * lanes);
    transposed(z, z);
    outer_butterflies<false>(z, powers);
    for (int start = 0; start < lanes; start += inner) {
      butterfly<T, inner, false>(z + start, inner_powers(powers, start));
    }
    for (int j = 0; j < lanes; ++j) z[j] = {z[j].re * scale, z[j].im * -scale};
  }

  PYINVERSE_INLINE static const Z* inner_powers(const Z* powers, int start) {
    return powers + (outer - 1) + start / inner * (inner - 1);
  }

  template <bool inverse>
  PYINVERSE_INLINE static void outer_butterflies(Z* values, const Z* powers) {
    PYINVERSE_UNROLL
    for (int j = 0; j < inner; ++j) {
      Z column[outer];
      PYINVERSE_UNROLL
      for (int q = 0; q < outer; ++q) column[q] = values[q * inner + j];
      butterfly<T, outer, inverse>(column, powers);
      PYINVERSE_UNROLL
      for (int q = 0; q < outer; ++q) values[q * inner + j] = column[q];
    }
  }

  PYINVERSE_INLINE static void transposed(const Z* from, Z* to) {
    transposed_plane<&Z::re>(from, to);
    transposed_plane<&Z::im>(from, to);
  }

  template <Vector<T> Z::* plane>
  PYINVERSE_INLINE static void transposed_plane(const Z* from, Z* to) {
    Vector<T> rows[lanes];
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) rows[j] = from[j].*plane;
    transpose<T>(rows);
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) to[j].*plane = rows[j];
  }

  FftTables<T> tables_;
};

}  // namespace pyinverse::PYINVERSE_ISA

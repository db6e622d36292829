// The convolution FFT: forward, multiply and inverse in one depth-first walk, with no reordering.
// fft_tables.hpp explains the transform.
#pragma once

#include "cpu/fft_passes.hpp"
#include "cpu/prefetch.hpp"
#include "cpu/simd.hpp"

namespace pyinverse::PYINVERSE_ISA {

// Splits `count` blocks of level `depth`, from number `first` on and at `z`, and joins them again
// if `round_trip`. In between, leaves(first, count, z) is given the last level's blocks in runs.
template <bool round_trip, class Tables, class Z, class Prefetching, class Leaves>
void walk_levels(const Tables& tables, Index depth, Index first, Index count, Z* z,
                 Prefetching& prefetcher, const Leaves& leaves) {
  if (depth == Index(tables.levels.size())) return leaves(first, count, z);
  const auto& level = tables.levels[depth];
  const Index together = depth > tables.cached_level ? count : 1;
  for (Index block = first; block < first + count; block += together) {
    Z* at = z + (block - first) * level.radix * level.part;
    fft_pass<false>(level, block, together, at, 0, prefetcher);
    walk_levels<round_trip>(tables, depth + 1, block * level.radix, together * level.radix, at,
                            prefetcher, leaves);
    if (round_trip) fft_pass<true>(level, block, together, at, 0, prefetcher);
  }
}

// The vectors of a lone row that lie in the caller's memory, from number `begin` up to `end`.
template <class Number>
struct VectorsInPlace {
  Number* at_begin;
  Index begin, end;

  PYINVERSE_INLINE bool holds(Index v) const {
    return std::size_t(v - begin) < std::size_t(end - begin);
  }
  PYINVERSE_INLINE Number* at(Index v) const {
    return at_begin + (v - begin) * (VECTOR_BYTES / sizeof(Number));
  }
};

template <class T>
class Fft {
 public:
  using Z = Complex<Vector<T>>;

  explicit Fft(const Extent& tile) : tables_(tile, lanes) {}

  Index vectors() const { return tables_.vectors; }

  // Replaces a tile of taps by the spectrum that `correlate` takes.
  void to_spectrum(Z* tile) const {
    NoPrefetcher nothing;
    walk<false>(0, 0, 1, tile, nullptr, nothing);
  }

  template <class Prefetching>
  void correlate(Z* tile, const Z* spectrum, Prefetching& prefetcher) const {
    walk<true>(0, 0, 1, tile, spectrum, prefetcher);
  }

  bool can_work_in_place() const { return tables_.starts_with_quarters; }

  // The same result, with no copies of the vectors in `input` and `output`: the first pass reads
  // them where they are, and the last writes them there. The others are in `tile`.
  FiniteCheck<T> correlate(Z* tile, const Z* spectrum, LinePrefetcher& prefetcher,
                           VectorsInPlace<const T> input, VectorsInPlace<T> output) const {
    outer_pass<false>(tile, input);
    walk<true>(1, 0, 4, tile, spectrum, prefetcher);
    return outer_pass<true>(tile, output);
  }

  // The same result, with all threads on the one tile.
  void correlate_together(Z* tile, const Z* spectrum, const Threads& threads) const {
    Index depth = 0, blocks = 1;
    for (; depth < tables_.cached_level && blocks < 4 * threads.workers; ++depth) {
      shared_pass<false>(tables_.levels[depth], tile, threads);
      blocks *= tables_.levels[depth].radix;
    }
    const Index size = vectors() / blocks;
    parallel_each(threads, blocks, 12.0 * size, [&](Index block) {
      NoPrefetcher nothing;
      walk<true>(depth, block, 1, tile + block * size, spectrum, nothing);
    });
    while (depth > 0) shared_pass<true>(tables_.levels[--depth], tile, threads);
  }

 private:
  using Level = FftLevel<T>;
  static constexpr int lanes = kLanes<T>;
  static constexpr int outer = leaf_outer_radix(lanes), inner = leaf_inner_radix(lanes);

  // `spectrum` is that of the whole tile.
  template <bool round_trip, class Prefetching>
  void walk(Index depth, Index first, Index count, Z* z, const Z* spectrum,
            Prefetching& prefetcher) const {
    walk_levels<round_trip>(
        tables_, depth, first, count, z, prefetcher, [&](Index start, Index size, Z* at) {
          leaves<round_trip>(start / lanes, size / lanes, at,
                             round_trip ? spectrum + start : nullptr, prefetcher);
        });
  }

  template <bool inverse, class Row>
  __attribute__((noinline)) FiniteCheck<T> outer_pass(Z* z, const Row row) const {
    const Index part = tables_.levels[0].part;
    const T* from = tables_.levels[0].powers.data();
    Z powers[3];
    PYINVERSE_UNROLL
    for (int j = 0; j < 3; ++j) powers[j] = {broadcast(from[2 * j]), broadcast(from[2 * j + 1])};
    Vector<T> zeros{};  // They turn to NaN on meeting a number that is not finite.
    for (Index i = 0; i < part; ++i) {
      Z values[4];
      const auto move = [&](Index v, Vector<T>& value,
                            Vector<T>& held) __attribute__((always_inline)) {
        if constexpr (!inverse) {
          value = __builtin_expect(row.holds(v), true) ? load(row.at(v)) : held;
        } else if (__builtin_expect(row.holds(v), true)) {
          store(row.at(v), value);
        } else {
          held = value;
        }
      };
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) {
        Z& held = z[j * part + i];
        if (inverse) values[j] = loaded(held);
        if (!inverse) move(j * part + i, values[j].re, held.re);
        if (!inverse) move((4 + j) * part + i, values[j].im, held.im);
      }
      butterfly<T, 4, inverse>(values, powers);
      Vector<T> own{};
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) {
        Z& held = z[j * part + i];
        if (!inverse) held.re = values[j].re, held.im = values[j].im;
        if (inverse) move(j * part + i, values[j].re, held.re);
        if (inverse) move((4 + j) * part + i, values[j].im, held.im);
        if (inverse) own = own * values[j].re * values[j].im;
      }
      if (inverse) zeros += own;
    }
    FiniteCheck<T> check;
    check.see(zeros);
    return check;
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

  template <bool round_trip, class Prefetching>
  void leaves(Index first, Index count, Z* z, const Z* spectrum, Prefetching& prefetcher) const {
    const Index period = tables_.leaf_period;
    const auto* table = reinterpret_cast<const Z*>(tables_.leaf_powers.data());
    Index phase = first < period ? first : first % period;
    for (Index leaf = 0; leaf < count; ++leaf, z += lanes) {
      const Z* powers = table + phase * (lanes - 1);
      if (++phase == period) phase = 0;
      if constexpr (round_trip) {
        prefetcher.check();
        prefetcher.template advance<ceil_div(lanes * sizeof(Z) / 2, kCacheLine) * kCacheLine>();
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
      for (int j = start; j < start + inner; ++j) values[j] = values[j] * loaded(spectrum[j]);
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
    for (int j = 0; j < lanes; ++j) keep_in_register(rows[j] = from[j].*plane);
    transpose<T>(rows);
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) to[j].*plane = rows[j];
  }

  FftTables<T> tables_;
};

}  // namespace pyinverse::PYINVERSE_ISA

// Correlation by the folded FFT of common/fft_tables.hpp, on tiles whose shape is compiled in.
//
// A thread is one butterfly. The first level reads the signal and its inverse writes the result.
// The last level goes forward, multiplies and comes back in registers. So a tile of L levels
// crosses shared memory only 2 L - 2 times.
#pragma once

#include "cuda/block.cuh"
#include "cuda/dft.cuh"

namespace pyinverse::cuda {

// Tile t makes the outputs from t * step on.
struct TiledAxis {
  Index in, out, offset;
  int taps, step;
  unsigned tiles;
};

template <class T>
struct TiledJob {
  TiledAxis rows, columns;
  Boundary boundary;
  unsigned slices;            // Of one signal, along the axes that the tile does not have.
  unsigned tiles;             // In the whole batch.
  const Packed<T>* twiddles;  // For each level, (radix - 1, period).
  const Packed<T>* spectra;   // (filters, last radix, groups of the last level)
  Signals<T> signals;
};

// In 2-D the leading radices split the folded rows, and the others the columns.
template <int rows, int... radices>
struct Levels {
  static constexpr int kCount = sizeof...(radices);
  static constexpr int kPoints = (radices * ...);
  static constexpr int kRows = rows;
  static constexpr int kColumns = 2 * kPoints / rows;
  static constexpr int kFoldedPoints = rows > 1 ? rows / 2 : kPoints;

  PYINVERSE_INLINE static constexpr int radix(int level) {
    constexpr int all[] = {radices...};
    return all[level];
  }
  // How many separate remainders the earlier levels leave.
  PYINVERSE_INLINE static constexpr int groups(int level) {
    int count = 1;
    for (int earlier = 0; earlier < level; ++earlier) count *= radix(earlier);
    return count;
  }
  // After how many groups the twiddles repeat.
  PYINVERSE_INLINE static constexpr int period(int level) {
    return groups(level) < kFoldedPoints ? groups(level) : groups(level) / kFoldedPoints;
  }
  PYINVERSE_INLINE static constexpr int twiddles_before(int level) {
    int count = 0;
    for (int earlier = 0; earlier < level; ++earlier)
      count += (radix(earlier) - 1) * period(earlier);
    return count;
  }
  static TileShape shape(Index shared_bytes) {
    return {kRows, kColumns, {radices...}, twiddles_before(kCount), shared_bytes};
  }
};

// A block takes `tiles` tiles, so that short ones still fill its threads.
template <class T, class L, int tiles, int threads, int resident>
struct FftTiles : Occupancy<threads, resident> {
  static_assert(L::radix(L::kCount - 1) == 16, "the padding of shared memory assumes it");
  static constexpr int kTiles = tiles;
  // A gap after every 16 points spreads the last level's butterflies over the banks.
  static constexpr Index kSharedBytes = tiles * (L::kPoints + L::kPoints / 16) * sizeof(Packed<T>);

  TiledJob<T> job;

  static TileShape shape() { return L::shape(kSharedBytes); }

  PYINVERSE_INLINE void operator()(const Block& block) const { descend<0>(block); }

 private:
  using Z = Complex<T>;
  static constexpr bool kPlanar = L::kRows > 1;
  static constexpr int kFirstRadix = L::radix(0);
  // A first-level butterfly is a comb along the folded axis: its real parts, then its imaginary.
  static constexpr int kTeeth = 2 * kFirstRadix;
  static constexpr int kSpacing = L::kFoldedPoints / kFirstRadix;
  static constexpr int kLength = kTeeth * kSpacing;

  // The points of one butterfly in shared memory.
  template <int level>
  struct Slots {
    static constexpr int kRadix = L::radix(level);
    static constexpr int kPart = L::kPoints / L::groups(level) / kRadix;
    static constexpr int kStride = kPart + kPart / 16;
    Packed<T>* first;

    PYINVERSE_INLINE Slots(const Block& block, unsigned butterfly) {
      const unsigned point = butterfly / kPart * (kPart * kRadix) + butterfly % kPart;
      first = block.memory<Packed<T>>() + (point + point / 16);
    }
    PYINVERSE_INLINE void load(Z* z) const {
      PYINVERSE_UNROLL
      for (int j = 0; j < kRadix; ++j) z[j] = Packed<T>(first[j * kStride]).value;
    }
    PYINVERSE_INLINE void store(const Z* z) const {
      PYINVERSE_UNROLL
      for (int j = 0; j < kRadix; ++j) first[j * kStride] = {z[j]};
    }
  };

  // Where a comb lies in the output. Only in 2-D has it a column of its own.
  struct Comb {
    Index slice;
    Index corner;  // Of its tile, along the folded axis.
    int first;     // From that corner.
    Index column_corner;
    int column;
  };

  PYINVERSE_INLINE const TiledAxis& folded() const { return kPlanar ? job.rows : job.columns; }

  PYINVERSE_INLINE Comb comb_of(unsigned tile, unsigned butterfly) const {
    const unsigned strip = tile / job.columns.tiles;
    const Index left = Index(tile - strip * job.columns.tiles) * job.columns.step;
    if constexpr (!kPlanar) return {strip, left, int(butterfly), 0, 0};
    const unsigned slice = strip / job.rows.tiles;
    const Index top = Index(strip - slice * job.rows.tiles) * job.rows.step;
    return {slice, top, int(butterfly / L::kColumns), left, int(butterfly % L::kColumns)};
  }

  PYINVERSE_INLINE static T& tooth(Z* z, int k) {
    return k < kFirstRadix ? z[k].re : z[k - kFirstRadix].im;
  }

  PYINVERSE_INLINE void gather(const Comb& comb, const Slots<0>& slots, Z* z) const {
    const TiledAxis& axis = folded();
    const Index pitch = kPlanar ? job.columns.in : 1;
    const Index column = kPlanar
                             ? source_index(comb.column_corner + comb.column + job.columns.offset,
                                            job.columns.in, job.boundary)
                             : 0;
    const T* const line = job.signals.x + comb.slice * axis.in * pitch + column;
    const Index start = comb.corner + comb.first + axis.offset;
    const int before = clamped(-start, kLength);
    const unsigned inside = column < 0 ? 0 : clamped(axis.in - start, kLength) - before;
    const T* from = line + start * pitch;
    PYINVERSE_UNROLL
    for (int k = 0; k < kTeeth; ++k, from += kSpacing * pitch) {
      tooth(z, k) = unsigned(k * kSpacing - before) < inside ? *from : 0;
    }
    if (job.boundary == Boundary::zero || inside == kLength) return;

    // Registers cannot be indexed by a loop that stays rolled, so the margins go in by the slots.
    const int needed = clamped(axis.out + axis.taps - 1 - comb.corner - comb.first, kLength);
    slots.store(z);
    PYINVERSE_ROLLED
    for (int k = 0; k * kSpacing < needed; ++k) {
      if (unsigned(k * kSpacing - before) < inside) continue;
      Z& point = slots.first[k % kFirstRadix * slots.kStride].value;
      (k < kFirstRadix ? point.re : point.im) =
          line[source_index(start + k * kSpacing, axis.in, job.boundary) * pitch];
    }
    slots.load(z);
  }

  PYINVERSE_INLINE void scatter(const Comb& comb, Z* z) const {
    const TiledAxis& axis = folded();
    const Index pitch = kPlanar ? job.columns.out : 1;
    if (kPlanar && comb.column >= clamped(pitch - comb.column_corner, job.columns.step)) return;
    const int kept = clamped(axis.out - comb.corner, axis.step) - comb.first;
    T* to = job.signals.out + (comb.slice * axis.out + comb.corner + comb.first) * pitch +
            comb.column_corner + comb.column;
    T zero = 0;  // Unless an output is not finite.
    PYINVERSE_UNROLL
    for (int k = 0; k < kTeeth; ++k, to += kSpacing * pitch) {
      if (k * kSpacing >= kept) continue;
      *to = tooth(z, k);
      zero += tooth(z, k) * 0;
    }
    if (zero != 0) *job.signals.failed = 1;
  }

  template <int level, bool inverse>
  PYINVERSE_INLINE void transform(unsigned group, Z* z) const {
    constexpr int radix = L::radix(level);
    constexpr int period = L::period(level);
    if constexpr (inverse) register_dft<T, radix, true>(z);
    if constexpr (level == 0) {
      constexpr Roots<T, 4 * radix> roots;  // The modulus x^n - i is a quarter turn.
      PYINVERSE_UNROLL
      for (int j = 1; j < radix; ++j) z[j] = roots.template rotate<inverse>(z[j], j);
    } else if constexpr (period > 1) {
      constexpr int before = L::twiddles_before(level);
      const Packed<T>* const twiddles = job.twiddles + before + group % period;
      PYINVERSE_UNROLL
      for (int j = 1; j < radix; ++j) {
        const Z twiddle = Packed<T>(twiddles[(j - 1) * period]).value;
        z[j] = inverse ? z[j].times_conjugate(twiddle) : z[j] * twiddle;
      }
    }
    if constexpr (!inverse) register_dft<T, radix, false>(z);
  }

  PYINVERSE_INLINE void filter(unsigned tile, unsigned group, Z* z) const {
    constexpr int groups = L::kPoints / 16;
    const Packed<T>* spectrum = job.spectra + group;
    if (job.signals.which) {
      const unsigned signal = tile / (job.slices * job.rows.tiles * job.columns.tiles);
      spectrum += job.signals.which[signal] * L::kPoints;
    }
    PYINVERSE_UNROLL
    for (int j = 0; j < 16; ++j) z[j] = z[j] * Packed<T>(spectrum[j * groups]).value;
  }

  template <int level, bool inverse>
  PYINVERSE_INLINE void pass(const Block& block) const {
    constexpr int butterflies = L::kPoints / L::radix(level);
    block.each<tiles * butterflies, threads>([&](unsigned i) {
      const unsigned tile = unsigned(block.number) * tiles + (tiles > 1 ? i / butterflies : 0);
      if (tiles > 1 && tile >= job.tiles) return;
      const unsigned butterfly = i % butterflies;
      const unsigned group = butterfly / Slots<level>::kPart;
      const Slots<level> slots(block, i);
      Z z[Slots<level>::kRadix];
      if constexpr (level == 0 && !inverse) {
        gather(comb_of(tile, butterfly), slots, z);
      } else {
        slots.load(z);
      }
      transform<level, inverse>(group, z);
      if constexpr (level == L::kCount - 1) {
        filter(tile, group, z);
        transform<level, true>(group, z);
      }
      if constexpr (level == 0 && inverse) {
        scatter(comb_of(tile, butterfly), z);
      } else {
        slots.store(z);
      }
    });
  }

  template <int level>
  PYINVERSE_INLINE void descend(const Block& block) const {
    pass<level, false>(block);
    if constexpr (level < L::kCount - 1) {
      descend<level + 1>(block);
      pass<level, true>(block);
    }
  }
};

}  // namespace pyinverse::cuda

// Twiddle factors of the convolution FFT.
//
// A real tile is folded in two along its first axis longer than one: the first half is the real
// part and the second the imaginary part of a polynomial modulo x^n - i. A product in that ring is
// a negacyclic convolution of the real tile (cyclic on its other axes), so one complex transform
// serves one real tile and no two signals ever mix.
//
// Each level splits a contiguous block, a remainder modulo x^m - c, into `radix` smaller ones. All
// elements of a block share their twiddles, so no lane moves until a block is a single vector.
// The leaves then transpose `lanes` such blocks and split those side by side.
#pragma once

#include <complex>
#include <vector>

#include "common/buffer.hpp"
#include "common/correlation.hpp"

namespace pyinverse {

// A leaf splits by leaf_outer_radix and then each part by leaf_inner_radix.
PYINVERSE_INLINE constexpr int leaf_inner_radix(int lanes) { return lanes < 4 ? lanes : 4; }
PYINVERSE_INLINE constexpr int leaf_outer_radix(int lanes) {
  return lanes / leaf_inner_radix(lanes);
}

template <class T>
struct FftLevel {
  int radix;
  Index part;        // Complex vectors in each part of a block.
  Index period;      // Blocks after which the twiddles repeat.
  Buffer<T> powers;  // (period, radix - 1, re and im)
};

// For cyclic transforms along both axes of (outer, inner) complex vectors, each lane on its own.
template <class T>
struct CyclicTables {
  // Throws unless both lengths are 7-smooth.
  CyclicTables(Index outer, Index inner, int lanes);

  std::vector<FftLevel<T>> levels;
  Index cached_level;              // From here on a block fits the first-level cache.
  std::vector<Index> frequencies;  // Which one each vector ends up holding, counted in C order.
};

// For a folded row in each lane. The levels leave blocks of `leaf` vectors, which are multiplied
// as polynomials: that takes fewer steps than splitting and joining them.
template <class T>
struct LaneTables {
  // Throws unless the row's length is 7-smooth and a multiple of 4 or 6.
  LaneTables(Index length, int lanes);

  Index vectors;  // Complex vectors in a tile.
  int leaf;       // From 2 to 4.
  std::vector<FftLevel<T>> levels;
  Index cached_level;
  std::vector<std::complex<double>> moduli;  // The c of each leaf.
};

template <class T>
struct FftTables {
  using Level = FftLevel<T>;

  // Throws unless the tile's lengths are 7-smooth and it folds into whole leaves.
  FftTables(const Extent& tile, int lanes);

  Index vectors;  // Complex vectors in a tile.
  std::vector<Level> levels;
  Index cached_level;  // From here on a block fits the first-level cache, and holds whole leaves.
  bool starts_with_quarters;  // Whether it is one row, first split into four sets of whole leaves.
  Index leaf_period;
  Buffer<T> leaf_powers;  // (leaf_period, lanes - 1, re and im, lanes)
};

}  // namespace pyinverse

// How a real transform on a periodic grid is laid out, and its twiddle factors.
//
// It has two stages, and in both each lane of a vector works alone. The first transforms real
// lines, one to a lane. The second takes a strip of neighbouring frequencies of all those lines,
// one frequency to a lane, and transforms across the lines. A long 1-D signal is folded, by the
// four-step method: line j holds samples j, j + lines, j + 2 lines and so on.
#pragma once

#include <cstdint>
#include <vector>

#include "common/fft_tables.hpp"

namespace pyinverse {

template <class T>
struct FourierTables {
  // Throws unless the grid's lengths are 7-smooth, and the last is even.
  FourierTables(const Extent& grid, int lanes);

  Extent grid;
  Index line_length;
  bool is_folded;
  Index lines;        // Of one signal.
  Index strips;       // Enough for line_length / 2 + 1 frequencies.
  Index frequencies;  // Of one signal.

  CyclicTables<T> along;   // For a line, with each pair of samples as one complex number.
  CyclicTables<T> across;  // For a strip.
  // Where frequency k of a line lies after `along`. The highest has a slot of its own at the end.
  std::vector<std::int32_t> slots;
  // (line_length / 4 + 1, re and im): (1 - i exp(-2πi k / line_length)) / 2.
  std::vector<T> untangling;
  // For each slot of the first strip, the frequency in its first lane. If that is past
  // `frequencies`, as in half of a folded signal's, the lanes hold mirror images.
  std::vector<Index> first_frequencies;

  // Between the stages of a folded signal, the product of these two.
  Buffer<T> strip_twiddles;  // (strips, lines, re and im)
  Buffer<T> lane_twiddles;   // (lines, re and im, lanes)
};

}  // namespace pyinverse

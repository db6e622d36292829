#include "common/fourier_tables.hpp"

#include <limits>
#include <stdexcept>

#include "common/unit_roots.hpp"

namespace pyinverse {
namespace {

// Shorter 1-D signals take a lane each. It depends on no batch, so a signal's result does not.
constexpr Index kShortestFolded = 1536;
constexpr double kImbalanceCost = 0.04;  // For each e-fold between the two stages' lengths.
// Lines that many bytes apart share too few sets of the cache.
constexpr Index kAliasedBytes = 512;
constexpr double kAliasingCost = 0.15;

// Of a 1-D signal: the one that leaves the fewest lanes idle.
Index folded_line_length(Index size, Index lanes, Index item_bytes) {
  if (size < kShortestFolded) return size;
  Index best = size;
  double least_cost = std::numeric_limits<double>::infinity();
  for (Index length = 2; length * length <= 64 * size; length += 2) {
    if (size % length) continue;
    const Index lines = size / length;
    const double vectors =
        ceil_div(lines, lanes) * (length / 2) + ceil_div(length / 2 + 1, lanes) * lines;
    const double cost = vectors * (1 + kImbalanceCost * std::abs(std::log(2.0 * lines / length)) +
                                   kAliasingCost * (lines * item_bytes % kAliasedBytes == 0));
    if (cost < least_cost) {
      least_cost = cost;
      best = length;
    }
  }
  return best;
}

Index checked_line_length(const Extent& grid, Index lanes, Index item_bytes) {
  if (grid[0] < 1 || grid[1] < 1 || grid[2] < 2 || grid[2] % 2) {
    throw std::invalid_argument("a grid's last length must be even");
  }
  return grid[0] * grid[1] > 1 ? grid[2] : folded_line_length(grid[2], lanes, item_bytes);
}

template <class T>
void fill_twiddles(FourierTables<T>& tables, Index lanes) {
  const UnitRoots roots(tables.grid[2]);
  const auto write = [&](Index angle, T* to, Index stride) {
    const auto root = roots[angle < roots.turn() ? angle : angle % roots.turn()];
    to[0] = T(root.real());
    to[stride] = T(-root.imag());
  };
  tables.strip_twiddles = Buffer<T>(2 * tables.strips * tables.lines);
  tables.lane_twiddles = Buffer<T>(2 * lanes * tables.lines);
  for (Index strip = 0; strip < tables.strips; ++strip) {
    for (Index line = 0; line < tables.lines; ++line) {
      write(strip * lanes * line, &tables.strip_twiddles[2 * (strip * tables.lines + line)], 1);
    }
  }
  for (Index line = 0; line < tables.lines; ++line) {
    for (Index lane = 0; lane < lanes; ++lane) {
      write(lane * line, &tables.lane_twiddles[2 * lanes * line + lane], lanes);
    }
  }
}

}  // namespace

template <class T>
FourierTables<T>::FourierTables(const Extent& grid, int lanes)
    : grid(grid),
      line_length(checked_line_length(grid, lanes, sizeof(T))),
      is_folded(line_length < grid[2]),
      lines(volume(grid) / line_length),
      strips(ceil_div(line_length / 2 + 1, lanes)),
      frequencies(grid[0] * grid[1] * (grid[2] / 2 + 1)),
      along(1, line_length / 2, lanes),
      across(grid[0], lines / grid[0], lanes),
      slots(line_length / 2 + 1, line_length / 2) {
  for (Index slot = 0; slot < line_length / 2; ++slot) slots[along.frequencies[slot]] = slot;
  const UnitRoots roots(line_length);
  for (Index k = 0; k <= line_length / 4; ++k) {
    untangling.push_back(T((1 - roots[k].imag()) / 2));
    untangling.push_back(T(-roots[k].real() / 2));
  }
  for (const Index frequency : across.frequencies) {
    first_frequencies.push_back(frequency * (is_folded ? line_length : line_length / 2 + 1));
  }
  if (is_folded) fill_twiddles(*this, lanes);
}

template struct FourierTables<float>;
template struct FourierTables<double>;

}  // namespace pyinverse

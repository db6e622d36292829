#include "common/fft_tables.hpp"

#include <numeric>
#include <stdexcept>

#include "common/unit_roots.hpp"

namespace pyinverse {
namespace {

constexpr Index kCachedBlockBytes = 8 << 10;

// Odd radices come first, so that the small blocks are powers of two and hold whole leaves. A pass
// of radix 2 costs nearly what one of 4 does, so a spare 2 joins a 3.
std::vector<int> radices_of(Index length) {
  std::vector<int> radices;
  const auto take = [&](int radix) {
    if (length % radix) return false;
    radices.push_back(radix);
    length /= radix;
    return true;
  };
  while (take(7) || take(5)) {
  }
  if (__builtin_ctzll(length) % 2) take(6);
  while (take(3) || take(4) || take(2)) {
  }
  if (length != 1) throw std::invalid_argument("an FFT's lengths must be 7-smooth");
  return radices;
}

// Splits blocks of `part` vectors by each radix. Returns the angles of the blocks that leaves.
template <class T>
std::vector<Index> add_levels(std::vector<FftLevel<T>>& levels, Index& part,
                              const std::vector<int>& radices, const UnitRoots& roots,
                              Index first_angle) {
  std::vector<Index> angles{first_angle};
  for (const int radix : radices) {
    const Index period = angles.size();
    levels.push_back({radix, part /= radix, period, Buffer<T>(period * 2 * (radix - 1))});
    T* to = levels.back().powers.data();
    std::vector<Index> parts;
    for (const Index angle : angles) {
      to = roots.write_powers(angle, radix, to, 1);
      for (int q = 0; q < radix; ++q) parts.push_back(roots.part_angle(angle, radix, q));
    }
    angles = std::move(parts);
  }
  return angles;
}

template <class T>
bool is_cached(const FftLevel<T>& level, int lanes) {
  return level.radix * level.part * 2 * lanes * Index{sizeof(T)} <= kCachedBlockBytes;
}

template <class T>
void fill_leaves(FftTables<T>& tables, const std::vector<Index>& angles, const UnitRoots& roots,
                 int lanes) {
  const Index row = angles.size(), leaf_size = 2 * (lanes - 1) * lanes;
  const int outer = leaf_outer_radix(lanes), inner = leaf_inner_radix(lanes);
  tables.leaf_period = row / std::gcd(row, Index{lanes});
  tables.leaf_powers = Buffer<T>(tables.leaf_period * leaf_size);
  for (Index block = 0; block < tables.leaf_period * lanes; ++block) {
    const Index angle = angles[block % row];
    T* to = &tables.leaf_powers[block / lanes * leaf_size + block % lanes];
    to = roots.write_powers(angle, outer, to, lanes);
    for (int part = 0; part < outer; ++part) {
      to = roots.write_powers(roots.part_angle(angle, outer, part), inner, to, lanes);
    }
  }
}

}  // namespace

template <class T>
FftTables<T>::FftTables(const Extent& tile, int lanes) : vectors(volume(tile) / (2 * lanes)) {
  const int folded = tile[0] > 1 ? 0 : tile[1] > 1 ? 1 : 2;
  if (tile[2] % lanes || tile[folded] % 2 || volume(tile) % (2 * lanes * lanes)) {
    throw std::invalid_argument("an FFT tile must fold into whole leaves");
  }
  starts_with_quarters = folded == 2 && vectors % (4 * lanes) == 0;
  Index part = vectors;
  for (int axis = folded; axis < 3; ++axis) {
    const Index length = axis == folded ? tile[axis] / 2 : tile[axis];
    const UnitRoots roots(4 * length);
    auto radices = radices_of(starts_with_quarters ? vectors / 4
                              : axis == 2          ? length / lanes
                                                   : length);
    if (starts_with_quarters) radices.insert(radices.begin(), 4);
    const auto angles =
        add_levels(levels, part, radices, roots, axis == folded ? roots.turn() / 4 : 0);
    if (axis == 2) fill_leaves(*this, angles, roots, lanes);
  }

  cached_level = 0;
  for (const Level& level : levels) {
    if (is_cached(level, lanes) || level.part % lanes) break;
    ++cached_level;
  }
}

template <class T>
CyclicTables<T>::CyclicTables(Index outer, Index inner, int lanes) : cached_level(0) {
  Index part = outer * inner;
  const auto outer_angles = add_levels(levels, part, radices_of(outer), UnitRoots(outer), 0);
  const auto inner_angles = add_levels(levels, part, radices_of(inner), UnitRoots(inner), 0);
  // A transform's sum has the opposite sign to the root at which a block takes its value.
  for (const Index a : outer_angles) {
    for (const Index b : inner_angles) {
      frequencies.push_back((a ? outer - a : 0) * inner + (b ? inner - b : 0));
    }
  }
  for (const FftLevel<T>& level : levels) cached_level += !is_cached(level, lanes);
}

template <class T>
LaneTables<T>::LaneTables(Index length, int lanes) : vectors(length / 2), cached_level(0) {
  leaf = __builtin_ctzll(length) % 2 == 0 ? 2 : vectors % 3 == 0 ? 3 : 4;
  if (length % (2 * leaf)) throw std::invalid_argument("a row must fold into whole leaves");
  Index part = vectors;
  const UnitRoots roots(4 * vectors);
  const auto angles = add_levels(levels, part, radices_of(vectors / leaf), roots, roots.turn() / 4);
  for (const Index angle : angles) moduli.push_back(roots[angle]);
  for (const FftLevel<T>& level : levels) cached_level += !is_cached(level, lanes);
}

template struct LaneTables<float>;
template struct LaneTables<double>;
template struct CyclicTables<float>;
template struct CyclicTables<double>;
template struct FftTables<float>;
template struct FftTables<double>;

}  // namespace pyinverse

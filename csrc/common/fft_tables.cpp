#include "common/fft_tables.hpp"

#include <cmath>
#include <complex>
#include <numeric>
#include <stdexcept>

namespace pyinverse {
namespace {

constexpr Index kCachedBlockBytes = 8 << 10;

// exp(2πi k / turn) as the product of two entries of short tables: few sines to compute.
class UnitRoots {
 public:
  explicit UnitRoots(Index turn) : turn_(turn) {
    while ((Index{1} << 2 * shift_) < turn) ++shift_;
    for (Index k = 0; k < Index{1} << shift_; ++k) {
      fine_.push_back(root(k));
      coarse_.push_back(root(k << shift_));
    }
  }

  Index turn() const { return turn_; }

  // Writes r^1 to r^(radix - 1), where r^radix has the angle given. Real and imaginary parts and
  // successive powers are all `stride` apart.
  template <class T>
  T* write_powers(Index angle, int radix, T* to, Index stride) const {
    for (int j = 1; j < radix; ++j, to += 2 * stride) {
      const Index k = angle / radix * j;
      const auto a = coarse_[k >> shift_], b = fine_[k & ((Index{1} << shift_) - 1)];
      to[0] = T(a.real() * b.real() - a.imag() * b.imag());
      to[stride] = T(a.real() * b.imag() + a.imag() * b.real());
    }
    return to;
  }

  Index part_angle(Index angle, int radix, int part) const {
    return (angle + part * turn_) / radix;
  }

 private:
  std::complex<double> root(Index k) const {
    const long double angle = 6.283185307179586476925286766559L * k / turn_;
    return {double(std::cos(angle)), double(std::sin(angle))};
  }

  Index turn_;
  int shift_ = 0;
  std::vector<std::complex<double>> coarse_, fine_;
};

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
  while (take(5)) {
  }
  if (__builtin_ctzll(length) % 2) take(6);
  while (take(3) || take(4) || take(2)) {
  }
  if (length != 1) throw std::invalid_argument("an FFT tile's lengths must be 5-smooth");
  return radices;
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
  Index part = vectors;
  for (int axis = folded; axis < 3; ++axis) {
    const Index length = axis == folded ? tile[axis] / 2 : tile[axis];
    const UnitRoots roots(4 * length);
    std::vector<Index> angles{axis == folded ? roots.turn() / 4 : 0};
    for (const int radix : radices_of(axis == 2 ? length / lanes : length)) {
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
    if (axis == 2) fill_leaves(*this, angles, roots, lanes);
  }

  cached_level = 0;
  for (const Level& level : levels) {
    const Index block_bytes = level.radix * level.part * 2 * lanes * Index{sizeof(T)};
    if (block_bytes <= kCachedBlockBytes || level.part % lanes) break;
    ++cached_level;
  }
}

template struct FftTables<float>;
template struct FftTables<double>;

}  // namespace pyinverse

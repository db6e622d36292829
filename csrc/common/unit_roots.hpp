#pragma once

#include <cmath>
#include <complex>
#include <vector>

#include "common/portable.hpp"

namespace pyinverse {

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

  // For k from 0 up to `turn`.
  std::complex<double> operator[](Index k) const {
    const auto a = coarse_[k >> shift_], b = fine_[k & ((Index{1} << shift_) - 1)];
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }

  // Writes r^1 to r^(radix - 1), where r^radix has the angle given. Real and imaginary parts and
  // successive powers are all `stride` apart.
  template <class T>
  T* write_powers(Index angle, int radix, T* to, Index stride) const {
    for (int j = 1; j < radix; ++j, to += 2 * stride) {
      const auto power = (*this)[angle / radix * j];
      to[0] = T(power.real());
      to[stride] = T(power.imag());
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

}  // namespace pyinverse

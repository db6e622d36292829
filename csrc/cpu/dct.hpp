// The DCT-II and its transpose, with one line of samples in each lane.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "common/buffer.hpp"
#include "cpu/simd.hpp"

namespace pyinverse::PYINVERSE_ISA {

// cos(π numerator / denominator) at compile time, with exact zeros and symmetries.
constexpr double cos_pi(int numerator, int denominator) {
  numerator %= 2 * denominator;
  if (numerator > denominator) numerator = 2 * denominator - numerator;
  if (2 * numerator == denominator) return 0;
  if (2 * numerator > denominator) return -cos_pi(denominator - numerator, denominator);
  const double angle = 3.141592653589793 * numerator / denominator;
  double series = 1;
  for (int term = 24; term > 0; term -= 2)
    series = 1 - series * angle * angle / (term * (term - 1));
  return series;
}

constexpr double constant_root(double x) {
  double root = 1;
  for (int step = 0; step < 16; ++step) root = (root + x / root) / 2;
  return root;
}

// A product with constants, halved by the cosines' even and odd symmetry. It stays in registers.
template <class T, int n, bool orthonormal>
struct SmallDct {
  using V = Vector<T>;
  static constexpr int kPairs = n / 2;
  static constexpr int kEvens = n - kPairs;

  static constexpr std::array<T, n * n> matrix() {
    std::array<T, n * n> entries{};
    for (int k = 0; k < n; ++k) {
      const double scale = orthonormal ? constant_root((k == 0 ? 1.0 : 2.0) / n) : 1;
      for (int i = 0; i < n; ++i) entries[k * n + i] = scale * cos_pi(k * (2 * i + 1), 2 * n);
    }
    return entries;
  }
  static constexpr std::array<T, n * n> kMatrix = matrix();

  // Both may work in place.
  static PYINVERSE_INLINE void forward(const V* in, V* out) {
    V folded[2][kEvens] = {};
    PYINVERSE_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      folded[0][i] = in[i] + in[n - 1 - i];
      folded[1][i] = in[i] - in[n - 1 - i];
    }
    if constexpr (n % 2 == 1) folded[0][kPairs] = in[kPairs];
    PYINVERSE_UNROLL
    for (int k = 0; k < n; ++k) {
      V sum = kMatrix[k * n] * folded[k % 2][0];
      PYINVERSE_UNROLL
      for (int i = 1; i < kEvens; ++i) {
        if (kMatrix[k * n + i] != 0) sum += kMatrix[k * n + i] * folded[k % 2][i];
      }
      out[k] = sum;
    }
  }

  static PYINVERSE_INLINE void transposed(const V* in, V* out) {
    V folded[2][kEvens];
    PYINVERSE_UNROLL
    for (int i = 0; i < kEvens; ++i) {
      folded[0][i] = kMatrix[i] * in[0];
      folded[1][i] = kMatrix[n + i] * in[1];
      PYINVERSE_UNROLL
      for (int k = 2; k < n; ++k) {
        if (kMatrix[k * n + i] != 0) folded[k % 2][i] += kMatrix[k * n + i] * in[k];
      }
    }
    PYINVERSE_UNROLL
    for (int i = 0; i < kPairs; ++i) {
      out[i] = folded[0][i] + folded[1][i];
      out[n - 1 - i] = folded[0][i] - folded[1][i];
    }
    if constexpr (n % 2 == 1) out[kPairs] = folded[0][kPairs];
  }
};

// Unscaled transforms of a power of two, in place, by Plonka and Tasche's splitting. It uses only
// butterflies and rotations, so it is as accurate as an FFT. `spare` holds 2 n vectors.
template <class T, int n>
struct SplitDct {
  using V = Vector<T>;
  using Half = SplitDct<T, n / 2>;
  static constexpr int kHalf = n / 2;

  static constexpr std::array<T, n> rotations() {
    std::array<T, n> cosines{};
    for (int i = 0; i < n; ++i) cosines[i] = cos_pi(2 * i + 1, 4 * n);
    return cosines;
  }
  static constexpr std::array<T, n> kCosines = rotations();  // Backwards, they are the sines.

  static void type2(V* __restrict x, [[maybe_unused]] V* __restrict spare) {
    if constexpr (n <= 8) {
      SmallDct<T, n, false>::forward(x, x);
    } else {
      V* const even = spare;
      V* const odd = spare + kHalf;
      for (int i = 0; i < kHalf; ++i) {
        even[i] = x[i] + x[n - 1 - i];
        odd[i] = x[i] - x[n - 1 - i];
      }
      Half::type2(even, spare + n);
      Half::type4(odd, spare + n);
      for (int k = 0; k < kHalf; ++k) {
        x[2 * k] = even[k];
        x[2 * k + 1] = odd[k];
      }
    }
  }

  // The transpose of type2.
  static void type3(V* __restrict x, [[maybe_unused]] V* __restrict spare) {
    if constexpr (n <= 8) {
      SmallDct<T, n, false>::transposed(x, x);
    } else {
      V* const even = spare;
      V* const odd = spare + kHalf;
      for (int k = 0; k < kHalf; ++k) {
        even[k] = x[2 * k];
        odd[k] = x[2 * k + 1];
      }
      Half::type3(even, spare + n);
      Half::type4(odd, spare + n);
      for (int i = 0; i < kHalf; ++i) {
        x[i] = even[i] + odd[i];
        x[n - 1 - i] = even[i] - odd[i];
      }
    }
  }

  // Its own transpose.
  static void type4(V* __restrict x, V* __restrict spare) {
    V* const cosine_part = spare;
    V* const sine_part = spare + kHalf;
    for (int i = 0; i < kHalf; ++i) {
      const T cosine = kCosines[i];
      const T sine = kCosines[n - 1 - i];
      cosine_part[i] = cosine * x[i] + sine * x[n - 1 - i];
      // With alternating signs, a DCT-II gives the sine transform backwards.
      const V turned = cosine * x[n - 1 - i] - sine * x[i];
      sine_part[i] = i % 2 == 0 ? turned : -turned;
    }
    Half::type2(cosine_part, spare + n);
    Half::type2(sine_part, spare + n);
    x[0] = cosine_part[0];
    for (int k = 1; k < kHalf; ++k) {
      x[2 * k - 1] = cosine_part[k] - sine_part[kHalf - k];
      x[2 * k] = cosine_part[k] + sine_part[kHalf - k];
    }
    x[n - 1] = -sine_part[0];
  }
};

// The next two classes transform a line in place, and share an interface. `line(0)` and `line(1)`
// give room for a line, and `each` visits its indices.

// Orthonormal, with no window.
template <class T, int n>
struct FixedTransform {
  struct Line {
    Vector<T> values[n];
    PYINVERSE_INLINE Vector<T>& operator[](Index i) { return values[i]; }
  };

  static PYINVERSE_INLINE Index size() { return n; }
  static PYINVERSE_INLINE Line line(int) { return {}; }

  template <class Visit>
  static PYINVERSE_INLINE void each(Visit visit) {
    PYINVERSE_UNROLL
    for (int i = 0; i < n; ++i) visit(i);
  }

  static PYINVERSE_INLINE void analyse(Line& line) {
    SmallDct<T, n, true>::forward(line.values, line.values);
  }
  static PYINVERSE_INLINE void synthesise(Line& line) {
    SmallDct<T, n, true>::transposed(line.values, line.values);
  }
};

// Of any size and window. Each thread needs its own.
template <class T>
class GeneralTransform {
 public:
  using V = Vector<T>;

  // `matrix` is (n, n): the orthonormal DCT-II times a window.
  GeneralTransform(const double* matrix, Index n) : n_(n), lines_(4 * n), factors_(n) {
    choose_splitting<kLongestSplit>();
    if (type2_) {
      for (Index i = 0; i < n; ++i) factors_[i] = std::sqrt(2.0) * matrix[i];
    } else {
      factors_.assign(matrix, matrix + n * n);
    }
  }

  PYINVERSE_INLINE Index size() const { return n_; }
  PYINVERSE_INLINE V* line(int number) const { return &lines_[number * n_]; }

  template <class Visit>
  PYINVERSE_INLINE void each(Visit visit) const {
    for (Index i = 0, n = n_; i < n; ++i) visit(i);
  }

  __attribute__((noinline)) void analyse(V* line) const {
    if (!type2_) return multiply(line, n_, 1);
    apply_window(line);
    type2_(line, spare());
    line[0] *= kRootHalf;
  }

  __attribute__((noinline)) void synthesise(V* line) const {
    if (!type3_) return multiply(line, 1, n_);
    line[0] *= kRootHalf;
    type3_(line, spare());
    apply_window(line);
  }

 private:
  static constexpr int kLongestSplit = 512;
  static constexpr T kRootHalf = constant_root(0.5);

  template <int n>
  void choose_splitting() {
    if (n_ == n) {
      type2_ = &SplitDct<T, n>::type2;
      type3_ = &SplitDct<T, n>::type3;
    } else if constexpr (n > 4) {
      choose_splitting<n / 2>();
    }
  }

  V* spare() const { return line(2); }

  void apply_window(V* line) const {
    const T* window = factors_.data();
    each([&](Index i) { line[i] *= window[i]; });
  }

  // Several sums at once hide the latency of each. The last group repeats its last sum.
  void multiply(V* line, Index out_pitch, Index in_pitch) const {
    constexpr int sums_at_once = 6;
    V* const in = spare();
    each([&](Index i) { in[i] = line[i]; });
    for (Index first = 0; first < n_; first += sums_at_once) {
      V sums[sums_at_once] = {};
      const auto number = [&](int j) { return std::min(first + j, n_ - 1); };
      for (Index i = 0; i < n_; ++i) {
        PYINVERSE_UNROLL
        for (int j = 0; j < sums_at_once; ++j) {
          sums[j] += factors_[number(j) * out_pitch + i * in_pitch] * in[i];
        }
      }
      PYINVERSE_UNROLL
      for (int j = 0; j < sums_at_once; ++j) line[number(j)] = sums[j];
    }
  }

  Index n_;
  Buffer<V> lines_;
  std::vector<T> factors_;  // The scaled window if the transform splits, or else the whole matrix.
  void (*type2_)(V*, V*) = nullptr;
  void (*type3_)(V*, V*) = nullptr;
};

}  // namespace pyinverse::PYINVERSE_ISA

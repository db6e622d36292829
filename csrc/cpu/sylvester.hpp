// The stages of a symmetric Sylvester solve that BLAS does not cover.
#pragma once

#include "common/buffer.hpp"
#include "common/factor_layout.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

// Cyclic Jacobi rotations, which take no branch on the data: a lane is a matrix.
template <class T>
class Jacobi {
  using V = Vector<T>;
  static constexpr int kMostSweeps = 40;

 public:
  explicit Jacobi(Index n) : n_(n), a_(n * n), vectors_(n * n) {}

  void decompose(const T* a, Index rows, T* values, T* vectors) const {
    const Index n = n_;
    to_lanes(a, n * n, rows, n * n, a_.data());
    V scale = broadcast(std::numeric_limits<T>::min());
    for (Index k = 0; k < n * n; ++k) scale = larger(scale, magnitude(a_[k]));
    const V inverse = 1 / scale;
    for (Index k = 0; k < n * n; ++k) a_[k] *= inverse, vectors_[k] = V{};
    for (Index k = 0; k < n; ++k) vectors_[k * n + k] += 1;

    bool rotated = true;
    for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
      rotated = false;
      for (Index p = 0; p < n; ++p) {
        for (Index q = p + 1; q < n; ++q) rotated |= rotate(p, q);
      }
    }
    for (Index k = 0; k < n; ++k) a_[k] = a_[k * n + k] * scale;
    from_lanes(a_.data(), n, values, n, rows);
    from_lanes(vectors_.data(), n * n, vectors, n * n, rows);
  }

 private:
  // Zeroes entry (p, q), unless it is negligible in every lane. Only the upper triangle is kept.
  PYINVERSE_INLINE bool rotate(Index p, Index q) const {
    const Index n = n_;
    V *const a = a_.data(), *const vectors = vectors_.data();
    const V coupling = a[p * n + q], half_gap = (a[q * n + q] - a[p * n + p]) * T(0.5);
    const Mask<T> active = magnitude(coupling) > kEpsilon<T> / 2;
    if (!any_lane<T>(active)) return false;
    const V root = square_root<T>(half_gap * half_gap + coupling * coupling);
    const V tangent = active ? coupling / (half_gap + (half_gap < 0 ? -root : root)) : V{};
    const V cosine = 1 / square_root<T>(1 + tangent * tangent), sine = tangent * cosine;
    const auto turn = [&](V& u, V& v) __attribute__((always_inline)) {
      const V x = u, y = v;
      u = cosine * x - sine * y;
      v = sine * x + cosine * y;
    };
    a[p * n + p] -= tangent * coupling;
    a[q * n + q] += tangent * coupling;
    a[p * n + q] = active ? V{} : coupling;
    for (Index k = q + 1; k < n; ++k) turn(a[p * n + k], a[q * n + k]);
    for (Index k = p + 1; k < q; ++k) turn(a[p * n + k], a[k * n + q]);
    for (Index k = 0; k < p; ++k) turn(a[k * n + p], a[k * n + q]);
    for (Index k = 0; k < n; ++k) turn(vectors[p * n + k], vectors[q * n + k]);
    return true;
  }

  Index n_;
  Buffer<V> a_, vectors_;
};

template <class T>
void jacobi_eigh(const T* a, Index count, Index n, T* values, T* vectors, const Threads& threads) {
  constexpr Index lanes = kLanes<T>;
  const JobSize size{ceil_div(count, lanes), 8.0 * n * n * n, 2 * n * n * VECTOR_BYTES};
  parallel_for(threads, size, [&](Ranges& ranges) {
    const Jacobi<T> jacobi(n);
    for (Index item, end; ranges.next(item, end);) {
      for (Index first = item * lanes; item < end; ++item, first += lanes) {
        jacobi.decompose(a + first * n * n, count - first, values + first * n,
                         vectors + first * n * n);
      }
    }
  });
}

template <class T>
T divide_matrix(T* q, const T* left, const T* right, Index m, Index n) {
  T smallest = std::numeric_limits<T>::infinity();
  for (Index i = 0; i < m; ++i, q += n) {
    for (Index j = 0; j < n; ++j) q[j] /= left[i] + right[j];
    for (Index j = 0; j < n; ++j) smallest = std::min(smallest, std::abs(left[i] + right[j]));
  }
  return smallest;
}

}  // namespace pyinverse::PYINVERSE_ISA

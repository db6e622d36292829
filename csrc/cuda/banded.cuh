// Banded factors and solves. cpu/kernels.hpp gives the layout.
#pragma once

#include "common/band.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A thread is a matrix.
template <class T>
struct BandCholesky {
  T* band;
  Index n, width;
  std::int8_t* status;

  PYINVERSE_INLINE void operator()(Index c) const {
    status[c] = factor_band(band + c * n * width, n, width);
  }
};

// A thread is a signal. It needs no memory besides the factors.
template <class T>
struct BandSolve {
  const T* band;
  Index n, width;
  Signals<T> signals;

  PYINVERSE_INLINE void operator()(Index r) const {
    const T* factor = band + (signals.which ? signals.which[r] : 0) * n * width;
    if (!solve_band_row(factor, n, width, signals.x + r * n, signals.out + r * n))
      *signals.failed = 1;
  }
};

// A block inverts one diagonal block of a factor, and a thread finds one column. The triangle is
// stored mirrored, so that both it and its transpose are read along rows.
template <class T>
struct InvertBandBlock {
  static constexpr int kPitch = kBandBlock + 1;
  static constexpr Index kSharedBytes = kBandBlock * kPitch * sizeof(T);
  const T* band;
  Index n, width;
  T* inverses;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index blocks = ceil_div(n, kBandBlock);
    const Index start = block.number % blocks * kBandBlock;
    const int size = clamped(n - start, kBandBlock);
    const T* const factor = band + (block.number / blocks * n + start) * width;
    T* const inverse = block.memory<T>();
    block.each(size, [&](int j) {
      for (int i = j; i < size; ++i) {
        T sum = i == j;
        for (int k = i - j < width ? j : i - width + 1; k < i; ++k) {
          sum -= factor[k * width + i - k] * inverse[k * kPitch + j];
        }
        inverse[i * kPitch + j] = sum * factor[i * width];
      }
    });
    block.each(kBandBlock * kBandBlock, [&](int place) {
      const int i = place / kBandBlock;
      const int j = place % kBandBlock;
      inverses[block.number * kBandBlock * kBandBlock + place] =
          i < size && j < size ? inverse[i < j ? j * kPitch + i : i * kPitch + j] : 0;
    });
  }
};

// A block is a signal, which it solves a diagonal block at a time. So the serial chain is
// n / kBandBlock steps long in each direction, and each step waits for global memory once.
template <class T>
struct BlockBandSolve : Occupancy<4 * kBandBlock, 8> {
  static constexpr int kPitch = kBandBlock + 1;
  static constexpr Index kSharedBytes = (2 * kPitch + 1) * kBandBlock * sizeof(T);
  const T *band, *inverses;
  Index n;
  int width;
  Signals<T> signals;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index blocks = ceil_div(n, kBandBlock);
    const Index matrix = signals.which ? signals.which[block.number] : 0;
    const T* const factor = band + matrix * n * width;
    const T* const own = inverses + matrix * blocks * kBandBlock * kBandBlock;
    const T* const b = signals.x + block.number * n;
    T* const x = signals.out + block.number * n;
    for (Index k = 0; k < blocks; ++k) step<false>(block, k * kBandBlock, factor, own, b, x);
    for (Index k = blocks; k--;) step<true>(block, k * kBandBlock, factor, own, x, x);
  }

 private:
  template <bool transposed>
  PYINVERSE_INLINE void step(const Block& block, Index start, const T* factor, const T* inverse,
                             const T* b, T* x) const {
    const int size = clamped(n - start, kBandBlock);
    // Solved samples are counted outwards from the edge of the block.
    const Index edge = transposed ? start + size : start - 1;
    const int solved = clamped(transposed ? n - edge : start, width - 1);
    T* const residual = block.memory<T>();
    T* const products = residual + kBandBlock;  // By row, and by solved sample modulo the side.
    T* const weights = products + kBandBlock * kPitch;
    block.each<kThreads, kThreads>([&](unsigned t) {
      constexpr int cells = kBandBlock * kBandBlock / kThreads;
      // Neighbouring threads read neighbours in the factor.
      const auto along = [&](int j) { return int(t / kBandBlock + j * (kThreads / kBandBlock)); };
      const auto row_of = [&](int j) { return transposed ? along(j) : int(t % kBandBlock); };
      const auto term_of = [&](int j) { return transposed ? int(t % kBandBlock) : along(j); };
      const T side = int(t) < size ? b[start + t] : 0;
      T own[cells], sums[cells] = {};
      PYINVERSE_UNROLL
      for (int j = 0; j < cells; ++j) own[j] = inverse[start * kBandBlock + t + j * kThreads];
      for (int first = 0; first < solved; first += kBandBlock) {
        T entries[cells], samples[cells];
        PYINVERSE_UNROLL
        for (int j = 0; j < cells; ++j) {
          const int i = row_of(j), k = first + term_of(j);
          const int diagonal = k + (transposed ? size - i : i + 1);
          const Index other = transposed ? edge + k : edge - k;
          const bool exists = i < size && k < solved && diagonal < width;
          entries[j] = exists ? factor[(transposed ? start + i : other) * width + diagonal] : 0;
          samples[j] = exists ? x[other] : 0;
        }
        PYINVERSE_UNROLL
        for (int j = 0; j < cells; ++j) sums[j] += entries[j] * samples[j];
      }
      PYINVERSE_UNROLL
      for (int j = 0; j < cells; ++j) {
        products[row_of(j) * kPitch + term_of(j)] = sums[j];
        weights[t + j * kThreads] = own[j];
      }
      if (t < kBandBlock) residual[t] = side;
    });
    block.each(size, [&](int i) {
      T sums[4] = {};
      PYINVERSE_UNROLL
      for (int k = 0; k < kBandBlock; ++k) sums[k % 4] += products[i * kPitch + k];
      residual[i] -= (sums[0] + sums[1]) + (sums[2] + sums[3]);
    });
    block.each(size, [&](int i) {
      T sums[2] = {};
      PYINVERSE_UNROLL
      for (int k = 0; k < kBandBlock; ++k) {
        const T term = weights[k * kBandBlock + i] * residual[k];
        sums[k % 2] += (transposed ? k >= i : k <= i) ? term : 0;
      }
      const T sum = sums[0] + sums[1];
      x[start + i] = sum;
      if (sum - sum != 0) *signals.failed = 1;
    });
  }
};

}  // namespace pyinverse::cuda

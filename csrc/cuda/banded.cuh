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

// A block is a signal, and a thread one row of the diagonal block that it has reached. So the
// serial chain is n / kBandBlock steps long in each direction.
template <class T>
struct BlockBandSolve : Occupancy<kBandBlock, 16> {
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
    block.each(size, [&](int i) {
      const Index row = start + i;
      const int gap = transposed ? size - i : i + 1;
      const int terms = clamped(width - gap, solved);
      T sum = b[row];
      PYINVERSE_UNROLL_8
      for (int k = 0; k < solved; ++k) {
        const Index other = transposed ? edge + k : edge - k;
        sum -= (k < terms ? factor[(transposed ? row : other) * width + gap + k] : 0) * x[other];
      }
      residual[i] = sum;
    });
    block.each(size, [&](int i) {
      const T* const column = inverse + start * kBandBlock + i;
      T sum = 0;
      PYINVERSE_UNROLL
      for (int k = 0; k < kBandBlock; ++k) {
        const T weight = column[k * kBandBlock];
        if (transposed ? k >= i && k < size : k <= i) sum += weight * residual[k];
      }
      x[start + i] = sum;
      if (sum - sum != 0) *signals.failed = 1;
    });
  }
};

}  // namespace pyinverse::cuda

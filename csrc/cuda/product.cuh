// Small matrix products for CUDA graphs, in which CuPy refuses to call cuBLAS.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block is a square of the output, kept small so that a thin product still fills the card.
// A thread sums 4 × 4 entries over one share of the depth.
template <class T, int kSide, int kWorkers>
struct TiledProduct : Occupancy<kWorkers, 512 / kWorkers> {
  static constexpr int kShares = kWorkers / (kSide / 4 * kSide / 4);
  // Of the panels that are held at once. Each costs one wait for memory.
  static constexpr int kDepth = 64 * kShares / sizeof(T);
  static constexpr int kPitch = kSide + 4;  // Spreads a transposing store over the banks.
  static constexpr int kPanel = kDepth * kPitch;
  static constexpr Index kSharedBytes = (2 * kPanel + kShares * kSide * kSide) * sizeof(T);
  Product<T> p;

  Index blocks() const { return ceil_div(p.rows, kSide) * ceil_div(p.columns, kSide); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index across = ceil_div(p.columns, kSide);
    const Index top = block.number / across * kSide;
    const Index side = block.number % across * kSide;
    T* const left = block.memory<T>();
    T* const right = left + kPanel;
    T* const partial = right + kPanel;
    for (Index start = 0; start < p.depth; start += kDepth) {
      block.each<kWorkers, kWorkers>([&](unsigned t) {
        const StridedMatrix<T> flipped{p.right.data, p.right.column_stride, p.right.row_stride};
        load_panel(t, p.left, top, p.rows, start, left);
        load_panel(t, flipped, side, p.columns, start, right);
      });
      block.each<kWorkers, kWorkers>([&](unsigned t) {
        accumulate(t, left, right, clamped(p.depth - start, kDepth), start == 0, partial);
      });
    }
    block.each<kSide * kSide, kWorkers>([&](unsigned place) {
      const Index row = top + place / kSide;
      const Index column = side + place % kSide;
      if (row >= p.rows || column >= p.columns) return;
      T sum = p.bias ? p.bias[column] : 0;
      for (int share = 0; share < kShares; ++share) sum += partial[share * kSide * kSide + place];
      p.out[row * p.columns + column] = activate<T, ScalarBits<T>>(sum, p.activation);
    });
  }

 private:
  // panel[k][i] = matrix[first + i][start + k]. Neighbouring threads read neighbours.
  PYINVERSE_INLINE void load_panel(unsigned t, const StridedMatrix<T>& matrix, Index first,
                                   Index rows, Index start, T* panel) const {
    constexpr int count = kDepth * kSide / kWorkers;
    const bool by_rows = matrix.column_stride == 1;
    const int i = by_rows ? t / kDepth : t % kSide;
    const int k = by_rows ? t % kDepth : t / kSide;
    const int i_step = by_rows ? kWorkers / kDepth : 0;
    const int k_step = by_rows ? 0 : kWorkers / kSide;
    T values[count];
    PYINVERSE_UNROLL
    for (int j = 0; j < count; ++j) {
      const Index row = first + i + j * i_step;
      const Index column = start + k + j * k_step;
      const bool inside = row < rows && column < p.depth;
      values[j] = inside ? matrix.data[row * matrix.row_stride + column * matrix.column_stride] : 0;
    }
    PYINVERSE_UNROLL
    for (int j = 0; j < count; ++j) panel[(k + j * k_step) * kPitch + i + j * i_step] = values[j];
  }

  PYINVERSE_INLINE static void accumulate(unsigned t, T* left, T* right, int depth, bool fresh,
                                          T* partial) {
    constexpr int quads = kSide / 4;
    const int column = t % quads * 4;
    const int row = t / quads % quads * 4;
    const int share = t / (quads * quads);
    T* const own = partial + (share * kSide + row) * kSide + column;
    Quad<T> sums[4];
    PYINVERSE_UNROLL
    for (int i = 0; i < 4; ++i) sums[i] = fresh ? Quad<T>{} : Quad<T>::at(own + i * kSide);
    for (int k = share; k < depth; k += kShares) {
      Quad<T> a = Quad<T>::at(left + k * kPitch + row);
      Quad<T> b = Quad<T>::at(right + k * kPitch + column);
      PYINVERSE_UNROLL
      for (int e = 0; e < 16; ++e) sums[e / 4][e % 4] += a[e / 4] * b[e % 4];
    }
    PYINVERSE_UNROLL
    for (int i = 0; i < 4; ++i) Quad<T>::at(own + i * kSide) = sums[i];
  }
};

// What follows a product by cuBLAS. A block is a row.
template <class T>
struct ActivateRows {
  T* x;
  int columns;
  const T* bias;
  Activation activation;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    T* const row = x + block.number * columns;
    block.transform(
        columns, [&](int j) { return row[j] + bias[j]; },
        [&](int j, T sum) { row[j] = activate<T, ScalarBits<T>>(sum, activation); });
  }
};

}  // namespace pyinverse::cuda

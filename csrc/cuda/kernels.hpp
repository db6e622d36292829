// The CUDA kernels. Pointers are to device memory; shapes are as in cpu/kernels.hpp. Launches are
// asynchronous. A `failed` flag is only ever set, to say that a result is not finite.
#pragma once

#include <algorithm>
#include <vector>

#include "common/correlation.hpp"
#include "common/elementwise.hpp"
#include "common/langevin.hpp"
#include "common/sliding_blocks.hpp"

namespace pyinverse::cuda {

// Every supported card gives a block this much without being asked.
constexpr Index kSharedBytes = 48 << 10;
constexpr Index kMostBlocks = 0x7fffffff;
// The order of the diagonal blocks that a banded solve steps through.
constexpr int kBandBlock = 32;

struct Launch {
  std::uintptr_t stream;
  Index shared_bytes;  // The most that the card gives a block when asked.
  int host_order;      // 0 for the device; 1 or -1 runs on the host, forwards or backwards.
};

template <class T>
struct Signals {
  const T* x;
  T* out;
  Index batch;
  const std::int64_t* which;
  int* failed;
};

// A tile that the FFT is compiled for. It has one row in 1-D.
struct TileShape {
  int rows, columns;
  std::vector<int> radices;
  int twiddles;  // The length of their table.
  Index shared_bytes;
};

template <class T>
struct TileKernels {
  static std::vector<TileShape> shapes();
  // `kind` is an index into shapes(). cuda/tiles.cuh gives the layout of the complex tables.
  // Axes before the tile's own must be passed through unchanged.
  static void correlate(const Launch&, int kind, const Correlation&, const T* twiddles,
                        const T* spectra, const Signals<T>&);
};

// out[i] = x[i + offset], with x continued by `boundary`.
struct Window {
  Extent in, out, offset;
  Boundary boundary;
};

template <class T>
struct StridedMatrix {
  const T* data;
  Index row_stride, column_stride;
};

// out = activation(left @ right + bias). `out` is contiguous, and `bias` may be null.
template <class T>
struct Product {
  Index rows, columns, depth;
  StridedMatrix<T> left, right;
  const T* bias;
  Activation activation;
  T* out;
};

// How a formula's elements are dealt to blocks. A run is a piece of a long line, or some short
// lines. With totals, it lies within a row.
struct FormulaRuns {
  static constexpr int kElements = 1024;
  static constexpr int kMostLines = 32;
  int columns, lines;  // Of a run.
  Index pieces;        // Of a line.
  Index rows, row_lines, of_a_row;

  explicit FormulaRuns(const Elementwise& job)
      : columns(std::clamp<Index>(job.shape[3], 1, elements(job))),
        lines(std::min(elements(job) / columns, kMostLines)),
        pieces(ceil_div(job.shape[3], columns)),
        rows(job.total_count ? job.shape[0] : 1),
        row_lines((job.total_count ? 1 : job.shape[0]) * job.shape[1] * job.shape[2]),
        of_a_row(ceil_div(row_lines, lines) * pieces) {}

 private:
  // Fewer where the registers would take too much shared memory.
  static int elements(const Elementwise& job) {
    const int bytes = job.register_count * (job.operands[0].storage == Storage::float32 ? 4 : 8);
    int count = kElements;
    while (count * bytes > kSharedBytes * 3 / 4) count /= 2;
    return count;
  }
};

template <class T>
struct Gains {
  const T* values;
  Index row_stride;
  bool is_complex;
};

// Spectrum k becomes scale * Σ gains[k][j] * spectra[j], or with no inputs scale * gains[k][0].
template <class T>
struct Mix {
  Index rows, size;
  int inputs, outputs;
  T scale;
  T* spectra[2];  // Complex, (rows, size).
  Gains<T> gains[2][2];
};

// What a sweep keeps between launches, when its network runs outside the kernel.
template <class T>
struct SweepScratch {
  T *points, *scores;   // (2, chains, n): the network's input and output, proposals first
  T *proposal, *score;  // (chains, n)
  int* steps_done;      // (chains): here, so that each step is the same launch
};

template <class T>
struct SweepKernels {
  // The least shared memory with which `sweep` takes a network of these widths, from n to n.
  static Index sweep_bytes(const std::vector<Index>& widths);
  // In all three the readout is (inputs, outputs), so that loads coalesce.
  static void sweep(const Launch&, const Sweep<T>&);
  // After `start_chains`, run the network and `advance_chains` once more than there are steps.
  static void start_chains(const Launch&, const Sweep<T>&, const SweepScratch<T>&);
  static void advance_chains(const Launch&, const Sweep<T>&, const SweepScratch<T>&);

  static void multiply(const Launch&, const Product<T>&);
  // x = activation(x + bias), for (rows, columns).
  static void activate_rows(const Launch&, T* x, Index rows, Index columns, const T* bias,
                            Activation);
};

template <class T>
struct Kernels {
  static void correlate_directly(const Launch&, const Correlation&, const T* taps,
                                 const Signals<T>&);
  static void copy_window(const Launch&, const Window&, const Signals<T>&);

  static void cholesky(const Launch&, const T* a, Index count, Index n, T* factor,
                       std::int8_t* status);
  static void cholesky_solve(const Launch&, const T* factor, Index n, const Signals<T>&);
  static void band_cholesky(const Launch&, T* band, Index count, Index n, Index width,
                            std::int8_t* status);
  static void band_solve(const Launch&, const T* band, Index n, Index width, const Signals<T>&);
  // inverses is (count, blocks, kBandBlock, kBandBlock).
  static void invert_band_blocks(const Launch&, const T* band, Index count, Index n, Index width,
                                 T* inverses);
  static void band_solve_by_blocks(const Launch&, const T* band, const T* inverses, Index n,
                                   Index width, const Signals<T>&);
  // smallest is (count, n): the least magnitude in each column.
  static void divide_by_sums(const Launch&, T* q, const T* left, const T* right, Index count,
                             Index m, Index n, T* smallest);

  // `partial` is scratch for the totals, (totals, rows, runs of a row).
  static void elementwise(const Launch&, const Elementwise&, double* partial);
  static void mix(const Launch&, const Mix<T>&);

  static void propose(const Launch&, const Step<T>&, T* proposal);
  static void accept(const Launch&, const Step<T>&, const T* proposed_gradient, const T* correction,
                     T* probability, bool* accepted);
};

// No block is longer than its axis.
template <class T>
struct BlockShrinkage : Shrinkage<T, T> {
  const T* transposes[3];  // Of the matrices.
};

template <class T>
void shrink_blocks(const Launch&, const BlockShrinkage<T>&);

// In double precision. `filters` is scratch, as large as `sides`.
void levinson(const Launch&, const double* columns, Index width, Index systems, double* filters,
              double* sides, Index rows);

}  // namespace pyinverse::cuda

// The CUDA kernels. Pointers are to device memory; shapes are as in cpu/kernels.hpp. Launches are
// asynchronous. A `failed` flag is only ever set, to say that a result is not finite.
#pragma once

#include <algorithm>

#include "common/correlation.hpp"
#include "common/langevin.hpp"
#include "common/sliding_blocks.hpp"

namespace pyinverse::cuda {

// Every supported card gives a block this much without being asked.
constexpr Index kSharedBytes = 48 << 10;
constexpr int kMostLevels = 16;

struct Launch {
  std::uintptr_t stream;
  int host_order;  // 0 for the device; 1 or -1 runs on the host, forwards or backwards.
};

// The levels of common/fft_tables.hpp for one lane, with their twiddles laid end to end.
template <class T>
struct FftLevels {
  int count, radix[kMostLevels], part[kMostLevels], period[kMostLevels], start[kMostLevels];
  const T* powers;
};

template <class T>
struct Signals {
  const T* x;
  T* out;
  Index batch;
  const std::int64_t* which;
  int* failed;
};

template <class T>
struct Kernels {
  static void correlate_directly(const Launch&, const Correlation&, const T* taps,
                                 const Signals<T>&);
  // spectra is (filters, tile).
  static void to_spectra(const Launch&, const Correlation&, const FftLevels<T>&, const T* taps,
                         Index filters, T* spectra);
  static void correlate_by_fft(const Launch&, const Correlation&, const FftLevels<T>&,
                               const T* spectra, const Signals<T>&);

  static void cholesky(const Launch&, const T* a, Index count, Index n, T* factor,
                       std::int8_t* status);
  static void cholesky_solve(const Launch&, const T* factor, Index n, const Signals<T>&);
  static void band_cholesky(const Launch&, T* band, Index count, Index n, Index width,
                            std::int8_t* status);
  static void band_solve(const Launch&, const T* band, Index n, Index width, const Signals<T>&);
  // smallest is (count, n): the least magnitude in each column.
  static void divide_by_sums(const Launch&, T* q, const T* left, const T* right, Index count,
                             Index m, Index n, T* smallest);

  static void shrink_blocks(const Launch&, const Shrinkage<T>&);

  static void propose(const Launch&, const Step<T>&, T* proposal);
  static void accept(const Launch&, const Step<T>&, const T* proposed_gradient, const T* correction,
                     T* probability, bool* accepted);
  // Here the layers' and the readout's weights are (inputs, outputs), so that loads coalesce.
  static void sweep(const Launch&, const Sweep<T>&);
};

}  // namespace pyinverse::cuda

// Compiled once for each instruction set, into the namespace PYINVERSE_ISA.
#include "cpu/kernels.hpp"

#include "cpu/banded.hpp"
#include "cpu/cholesky.hpp"
#include "cpu/correlate.hpp"
#include "cpu/correlate_direct.hpp"
#include "cpu/correlate_fft.hpp"
#include "cpu/correlate_lanes.hpp"
#include "cpu/durbin.hpp"
#include "cpu/elementwise.hpp"
#include "cpu/fourier.hpp"
#include "cpu/levinson.hpp"
#include "cpu/shrink.hpp"
#include "cpu/step.hpp"
#include "cpu/sweep.hpp"
#include "cpu/sylvester.hpp"
#include "cpu/whittle.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class Build final : public Kernels<T> {
  int lanes() const override { return kLanes<T>; }

  std::unique_ptr<Correlator<T>> correlator(const Correlation& shape, const T* taps,
                                            Index filters) const override {
    if (shape.by_lanes && shape.by_fft) {
      return std::make_unique<LaneCorrelator<T, LaneFft<T>>>(shape, taps);
    }
    if (shape.by_lanes) return std::make_unique<LaneCorrelator<T, LaneSums<T>>>(shape, taps);
    if (shape.by_fft) {
      return std::make_unique<TiledCorrelator<T, FftMethod<T>>>(shape, taps, filters);
    }
    return std::make_unique<TiledCorrelator<T, DirectMethod<T>>>(shape, taps, filters);
  }

  void cholesky(const T* a, Index count, Index n, T* factor, std::int8_t* status,
                const Threads& threads) const override {
    factor_small(a, count, n, factor, status, threads);
  }

  bool cholesky_solve(const T* factor, Index n, const T* b, T* out, Index rows,
                      const std::int64_t* which, const Threads& threads) const override {
    return solve_small(factor, n, b, out, rows, which, threads);
  }

  void band_cholesky(T* band, Index count, Index n, Index width, std::int8_t* status,
                     const Threads& threads) const override {
    parallel_each(threads, count, 0.2 * n * width * (width + 20),
                  [&](Index c) { status[c] = factor_band(band + c * n * width, n, width); });
  }

  bool band_solve(const T* band, Index n, Index width, const T* b, T* out, Index rows,
                  const std::int64_t* which, const Threads& threads) const override {
    return solve_band(band, n, width, b, out, rows, which, threads);
  }

  void eigh(const T* a, Index count, Index n, T* values, T* vectors,
            const Threads& threads) const override {
    jacobi_eigh(a, count, n, values, vectors, threads);
  }

  void divide_by_sums(T* q, const T* left, const T* right, Index count, Index m, Index n,
                      T* smallest, const Threads& threads) const override {
    parallel_each(threads, count, 1.0 * m * n, [&](Index c) {
      smallest[c] = divide_matrix(q + c * m * n, left + c * m, right + c * n, m, n);
    });
  }

  Index durbin(const T* autocovariance, Index rows, Index n, T* filter, T* variances, T* sides,
               Index side_count, const Threads& threads) const override {
    return durbin_rows(autocovariance, rows, n, filter, variances, sides, side_count, threads);
  }

  void levinson(const double* columns, Index width, Index systems, T* sides, Index rows,
                const Threads& threads) const override {
    solve_by_levinson(columns, width, systems, sides, rows, threads);
  }

  std::unique_ptr<Fourier<T>> fourier(const Extent& grid) const override {
    return std::make_unique<GridFourier<T>>(grid);
  }

  void elementwise(const Elementwise& job, const Threads& threads) const override {
    evaluate_elementwise<T>(job, threads);
  }

  void whittle(const WhittleFit& fit, const Threads& threads) const override {
    fit_whittle(fit, threads);
  }

  void shrink_blocks(const Shrinkage<T>& job, const Threads& threads) const override {
    shrink_in_blocks(job, threads);
  }

  void propose(const Step<T>& step, T* proposal, const Threads& threads) const override {
    propose_all(step, proposal, threads);
  }

  void accept(const Step<T>& step, const T* proposed_gradient, const T* correction, T* probability,
              bool* accepted, const Threads& threads) const override {
    accept_all(step, proposed_gradient, correction, probability, accepted, threads);
  }

  void sweep(const Sweep<T>& sweep, const Threads& threads) const override {
    sweep_chains(sweep, threads);
  }
};

template <class T>
const Kernels<T>& kernels() {
  static const Build<T> build;
  return build;
}

template const Kernels<float>& kernels();
template const Kernels<double>& kernels();

}  // namespace pyinverse::PYINVERSE_ISA

// Sizes each kernel's launch.
#include "cuda/correlate.cuh"
#include "cuda/langevin.cuh"
#include "cuda/shrink.cuh"
#include "cuda/solvers.cuh"

namespace pyinverse::cuda {

template <class T>
void Kernels<T>::correlate_directly(const Launch& how, const Correlation& shape, const T* taps,
                                    const Signals<T>& signals) {
  const DirectCorrelation<T> kernel{shape, taps, signals};
  launch(how, signals.batch * volume(tile_counts(shape)), ceil_div(volume(shape.step), kernel.kRun),
         kernel.shared_bytes(), kernel);
}

template <class T>
void Kernels<T>::to_spectra(const Launch& how, const Correlation& shape, const FftLevels<T>& levels,
                            const T* taps, Index filters, T* spectra) {
  const SharedFft<T> fft{levels, int(volume(shape.tile) / 2)};
  launch(how, filters, fft.half, fft.shared_bytes(), Spectra<T>{shape, fft, taps, spectra});
}

template <class T>
void Kernels<T>::correlate_by_fft(const Launch& how, const Correlation& shape,
                                  const FftLevels<T>& levels, const T* spectra,
                                  const Signals<T>& signals) {
  const SharedFft<T> fft{levels, int(volume(shape.tile) / 2)};
  launch(how, signals.batch * volume(tile_counts(shape)), ceil_div(fft.half, 4), fft.shared_bytes(),
         FftCorrelation<T>{shape, fft, spectra, signals});
}

template <class T>
void Kernels<T>::cholesky(const Launch& how, const T* a, Index count, Index n, T* factor,
                          std::int8_t* status) {
  const GroupCholesky<T> kernel{a, count, int(n), factor, status};
  launch(how, ceil_div(count, kGroup<T>), n * kGroup<T>, kernel.shared_bytes(), kernel);
}

template <class T>
void Kernels<T>::cholesky_solve(const Launch& how, const T* factor, Index n,
                                const Signals<T>& signals) {
  using Solve = CholeskySolve<T>;
  launch(how, ceil_div(signals.batch, Solve::kRows), Solve::kRows, n * Solve::kStride * sizeof(T),
         Solve{factor, int(n), signals});
}

template <class T>
void Kernels<T>::band_cholesky(const Launch& how, T* band, Index count, Index n, Index width,
                               std::int8_t* status) {
  launch_each(how, count, BandCholesky<T>{band, n, width, status});
}

template <class T>
void Kernels<T>::band_solve(const Launch& how, const T* band, Index n, Index width,
                            const Signals<T>& signals) {
  launch_each(how, signals.batch, BandSolve<T>{band, n, width, signals});
}

template <class T>
void Kernels<T>::divide_by_sums(const Launch& how, T* q, const T* left, const T* right, Index count,
                                Index m, Index n, T* smallest) {
  launch_each(how, count * n, DivideBySums<T>{q, left, right, m, n, smallest});
}

template <class T>
void Kernels<T>::shrink_blocks(const Launch& how, const Shrinkage<T>& job) {
  const ShrinkTile<T> kernel(job);
  launch(how, job.rows * volume(kernel.counts), volume(job.block), kernel.shared_bytes(), kernel);
}

template <class T>
void Kernels<T>::propose(const Launch& how, const Step<T>& step, T* proposal) {
  launch_each(how, step.chains * ceil_div(step.n, 4), Propose<T>{step, proposal});
}

template <class T>
void Kernels<T>::accept(const Launch& how, const Step<T>& step, const T* proposed_gradient,
                        const T* correction, T* probability, bool* accepted) {
  launch(how, step.chains, kPartialSums, kPartialSums * sizeof(double),
         Accept<T>{step, proposed_gradient, correction, probability, accepted});
}

template <class T>
void Kernels<T>::sweep(const Launch& how, const Sweep<T>& sweep) {
  Index widest = sweep.n;
  for (int l = 0; l < sweep.depth; ++l) widest = std::max(widest, sweep.layers[l].outputs);
  const FusedSweep<T> kernel{sweep, int(widest)};
  launch(how, sweep.chains, widest, kernel.shared_bytes(), kernel);
}

template struct Kernels<float>;
template struct Kernels<double>;

}  // namespace pyinverse::cuda

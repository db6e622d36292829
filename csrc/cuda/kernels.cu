// Sizes each launch of Kernels.
#include "cuda/banded.cuh"
#include "cuda/cholesky.cuh"
#include "cuda/direct.cuh"
#include "cuda/elementwise.cuh"
#include "cuda/langevin.cuh"
#include "cuda/levinson.cuh"
#include "cuda/mix.cuh"
#include "cuda/sylvester.cuh"
#include "cuda/window.cuh"

namespace pyinverse::cuda {

template <class T>
void Kernels<T>::correlate_directly(const Launch& how, const Correlation& shape, const T* taps,
                                    const Signals<T>& signals) {
  const DirectCorrelation<T> kernel{shape, taps, signals};
  launch(how, signals.batch * volume(tile_counts(shape)), ceil_div(volume(shape.step), kernel.kRun),
         kernel.shared_bytes(), kernel);
}

template <class T>
void Kernels<T>::copy_window(const Launch& how, const Window& window, const Signals<T>& signals) {
  const CopyWindow<T> kernel(window, signals);
  launch(how, kernel.blocks(), kernel.rows * kernel.columns, kernel.shared_bytes(), kernel);
}

// A block takes a whole group if that fits its shared memory, or else four matrices, or one.
template <class T, int members = kGroup<T>>
void factor_in_groups(const Launch& how, const T* a, Index count, int n, T* factor,
                      std::int8_t* status) {
  const GroupCholesky<T, members> kernel{a, count, n, factor, status};
  if constexpr (members > 1) {
    if (kernel.shared_bytes() > how.shared_bytes)
      return factor_in_groups<T, (members > 4 ? 4 : 1)>(how, a, count, n, factor, status);
  }
  const Index slots = ceil_div(count, kGroup<T>) * kGroup<T>;
  launch(how, slots / members, ceil_div(n, 4) * kGroup<T>, kernel.shared_bytes(), kernel);
}

template <class T>
void Kernels<T>::cholesky(const Launch& how, const T* a, Index count, Index n, T* factor,
                          std::int8_t* status) {
  factor_in_groups(how, a, count, int(n), factor, status);
}

template <class T>
void Kernels<T>::cholesky_solve(const Launch& how, const T* factor, Index n,
                                const Signals<T>& signals) {
  const CholeskySolve<T> kernel{factor, int(n), signals};
  launch(how, ceil_div(signals.batch, kernel.kRows), kernel.kRows, kernel.shared_bytes(), kernel);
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
void Kernels<T>::invert_band_blocks(const Launch& how, const T* band, Index count, Index n,
                                    Index width, T* inverses) {
  const InvertBandBlock<T> kernel{band, n, width, inverses};
  launch(how, count * ceil_div(n, kBandBlock), kBandBlock, kernel.kSharedBytes, kernel);
}

template <class T>
void Kernels<T>::band_solve_by_blocks(const Launch& how, const T* band, const T* inverses, Index n,
                                      Index width, const Signals<T>& signals) {
  const BlockBandSolve<T> kernel{{}, band, inverses, n, int(width), signals};
  launch(how, signals.batch, kernel.kThreads, kernel.kSharedBytes, kernel);
}

template <class T>
void Kernels<T>::divide_by_sums(const Launch& how, T* q, const T* left, const T* right, Index count,
                                Index m, Index n, T* smallest) {
  launch_each(how, count * n, DivideBySums<T>{q, left, right, m, n, smallest});
}

template <class T>
void Kernels<T>::elementwise(const Launch& how, const Elementwise& job, double* partial) {
  const FormulaRuns runs(job);
  const bool joins = job.total_count > 0 && runs.of_a_row > 1;
  const EvaluateRun<T> kernel{{}, job, runs, joins ? partial : job.totals};
  launch(how, runs.rows * runs.of_a_row, kernel.lanes(), kernel.shared_bytes(), kernel);
  if (!joins) return;
  const JoinRuns join{job.sum_count * runs.rows, runs.of_a_row, partial, job.totals};
  launch(how, job.total_count * runs.rows, runs.of_a_row, join.kSharedBytes, join);
}

template <class T>
void Kernels<T>::mix(const Launch& how, const Mix<T>& job) {
  const MixSpectra<T> kernel{job};
  launch(how, kernel.blocks(), job.size, 0, kernel);
}

void levinson(const Launch& how, const double* columns, Index width, Index systems, double* filters,
              double* sides, Index rows) {
  using Z = Complex<double>;
  const Z* const first_columns = reinterpret_cast<const Z*>(columns);
  Z* const solved = reinterpret_cast<Z*>(sides);
  const Schur kernel(first_columns, solved, width, systems, rows);
  if (kernel.shared_bytes() <= how.shared_bytes)
    return launch(how, kernel.blocks(), kernel.entries(), kernel.shared_bytes(), kernel);
  launch_each(how, rows * systems,
              Levinson{first_columns, reinterpret_cast<Z*>(filters), solved, width, systems});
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

template struct Kernels<float>;
template struct Kernels<double>;

}  // namespace pyinverse::cuda

// What each instruction set's build provides. All arrays are C-contiguous, and outputs alias no
// input. pyinverse/backends/contract.py describes the same kernels from Python's side.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/correlation.hpp"
#include "common/elementwise.hpp"
#include "common/fourier.hpp"
#include "common/langevin.hpp"
#include "common/sliding_blocks.hpp"
#include "common/whittle_fit.hpp"
#include "cpu/pool.hpp"

namespace pyinverse {

template <class T>
class Correlator {
 public:
  virtual ~Correlator() = default;
  // x is (batch, in) and out is (batch, out). Signal b meets filter which[b], or filter 0 if
  // `which` is null. Returns whether every number read and written was finite.
  virtual bool apply(const T* x, T* out, Index batch, const std::int64_t* which,
                     const Threads& threads) const = 0;
};

template <class T>
class Fourier {
 public:
  virtual ~Fourier() = default;
  virtual void run(const Filtering<T>& job, const Threads& threads) const = 0;
};

template <class T>
class Kernels {
 public:
  virtual int lanes() const = 0;
  // taps is (filters, shape.taps), and must outlive the result.
  virtual std::unique_ptr<Correlator<T>> correlator(const Correlation& shape, const T* taps,
                                                    Index filters) const = 0;

  // a is (count, n, n); common/factor_layout.hpp describes `factor`; status is (count).
  virtual void cholesky(const T* a, Index count, Index n, T* factor, std::int8_t* status,
                        const Threads& threads) const = 0;
  // b and out are (rows, n). Row r takes the factor of matrix which[r], or of matrix 0.
  virtual bool cholesky_solve(const T* factor, Index n, const T* b, T* out, Index rows,
                              const std::int64_t* which, const Threads& threads) const = 0;

  // In place. band is (count, n, width): row j holds column j of the matrix from its diagonal down,
  // and then of the factor, with the diagonal inverted.
  virtual void band_cholesky(T* band, Index count, Index n, Index width, std::int8_t* status,
                             const Threads& threads) const = 0;
  virtual bool band_solve(const T* band, Index n, Index width, const T* b, T* out, Index rows,
                          const std::int64_t* which, const Threads& threads) const = 0;

  // Symmetric a is (count, n, n), values (count, n), and row k of vectors (count, n, n) belongs to
  // value k.
  virtual void eigh(const T* a, Index count, Index n, T* values, T* vectors,
                    const Threads& threads) const = 0;
  // q[c, i, j] /= left[c, i] + right[c, j]. smallest[c] is the least magnitude of those sums.
  virtual void divide_by_sums(T* q, const T* left, const T* right, Index count, Index m, Index n,
                              T* smallest, const Threads& threads) const = 0;

  // All are (rows, n). Fills the error variance of each order, and the top order's error filter.
  // Returns how many variances it got: a lone row stops after one that is zero or not finite.
  // A lone row's (side_count, n) right `sides` are replaced by their solutions.
  virtual Index durbin(const T* autocovariance, Index rows, Index n, T* filter, T* variances,
                       T* sides, Index side_count, const Threads& threads) const = 0;

  // All are complex, as pairs. Hermitian Toeplitz matrices have the first `columns` (width,
  // systems), and their solutions replace `sides` (rows, width, systems).
  virtual void levinson(const double* columns, Index width, Index systems, T* sides, Index rows,
                        const Threads& threads) const = 0;

  virtual std::unique_ptr<Fourier<T>> fourier(const Extent& grid) const = 0;
  virtual void elementwise(const Elementwise& job, const Threads& threads) const = 0;

  // In double precision, whatever T is.
  virtual void whittle(const WhittleFit& fit, const Threads& threads) const = 0;

  virtual void shrink_blocks(const Shrinkage<T>& job, const Threads& threads) const = 0;

  // proposal and proposed_gradient are (chains, n); the other arrays are (chains).
  virtual void propose(const Step<T>& step, T* proposal, const Threads& threads) const = 0;
  virtual void accept(const Step<T>& step, const T* proposed_gradient, const T* correction,
                      T* probability, bool* accepted, const Threads& threads) const = 0;
  virtual void sweep(const Sweep<T>& sweep, const Threads& threads) const = 0;

 protected:
  ~Kernels() = default;
};

// The instruction sets that this CPU runs, oldest first.
std::vector<std::string> supported_isas();

template <class T>
const Kernels<T>& kernels_for(const std::string& isa);

}  // namespace pyinverse

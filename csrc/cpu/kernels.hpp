// What each instruction set's build provides. All arrays are C-contiguous, and outputs alias no
// input. pyinverse/backends/contract.py describes the same kernels from Python's side.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "common/boundary.hpp"
#include "cpu/pool.hpp"

namespace pyinverse {

using Extent = std::array<Index, 3>;

PYINVERSE_INLINE Index volume(const Extent& e) { return e[0] * e[1] * e[2]; }

// out[i] = Σ_k taps[k] x[i + offset + k] on three axes, with x continued by `boundary`.
// Each block of `step` outputs is computed from a block of `tile` inputs.
struct Correlation {
  Extent in, out, taps, offset, tile, step;
  Boundary boundary;
  bool by_fft;
};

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
class Kernels {
 public:
  virtual int lanes() const = 0;
  // taps is (filters, shape.taps), and must outlive the result.
  virtual std::unique_ptr<Correlator<T>> correlator(const Correlation& shape, const T* taps,
                                                    Index filters) const = 0;

 protected:
  ~Kernels() = default;
};

// The instruction sets that this CPU runs, oldest first.
std::vector<std::string> supported_isas();

template <class T>
const Kernels<T>& kernels_for(const std::string& isa);

}  // namespace pyinverse

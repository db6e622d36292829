// Compiled once for each instruction set, into the namespace PYINVERSE_ISA.
#include "cpu/kernels.hpp"

#include "cpu/correlate.hpp"
#include "cpu/correlate_direct.hpp"
#include "cpu/correlate_fft.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class Build final : public Kernels<T> {
  int lanes() const override { return kLanes<T>; }

  std::unique_ptr<Correlator<T>> correlator(const Correlation& shape, const T* taps,
                                            Index filters) const override {
    if (shape.by_fft) {
      return std::make_unique<TiledCorrelator<T, FftMethod<T>>>(shape, taps, filters);
    }
    return std::make_unique<TiledCorrelator<T, DirectMethod<T>>>(shape, taps, filters);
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

// The products of a filter, between its transforms.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block is a run of one row's frequencies.
template <class T>
struct MixSpectra {
  static constexpr int kRun = 1024;
  Mix<T> job;

  Index blocks() const { return job.rows * ceil_div(job.size, kRun); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index runs = ceil_div(job.size, kRun);
    const Index row = block.number / runs;
    const Index first = block.number % runs * kRun;
    block.each(clamped(job.size - first, kRun), [&](int i) {
      const Index place = row * job.size + first + i;
      Z inputs[2] = {{1, 0}, {0, 0}};
      PYINVERSE_UNROLL
      for (int k = 0; k < 2; ++k) {
        if (k < job.inputs) inputs[k] = pair_at(job.spectra[k], place);
      }
      PYINVERSE_UNROLL
      for (int k = 0; k < 2; ++k) {
        if (k >= job.outputs) break;
        Z total = inputs[0] * gain(job.gains[k][0], row, first + i);
        if (job.inputs > 1) total = total + inputs[1] * gain(job.gains[k][1], row, first + i);
        reinterpret_cast<Packed<T>*>(job.spectra[k])[place] = {total.scaled(job.scale)};
      }
    });
  }

 private:
  using Z = Complex<T>;

  PYINVERSE_INLINE static Z pair_at(const T* values, Index place) {
    return Packed<T>(reinterpret_cast<const Packed<T>*>(values)[place]).value;
  }

  PYINVERSE_INLINE static Z gain(const Gains<T>& gains, Index row, Index frequency) {
    const Index place = row * gains.row_stride + frequency;
    return gains.is_complex ? pair_at(gains.values, place) : Z{gains.values[place], 0};
  }
};

}  // namespace pyinverse::cuda

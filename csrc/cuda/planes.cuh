// The direct sum across a volume's planes, between their transforms.
#pragma once

#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A thread is one frequency of a run of planes, and slides a window of the input through its
// registers. Blocks that follow each other take neighbouring runs, and find their overlap cached.
template <class T>
struct SumPlanes : Occupancy<256, 2> {
  static constexpr int kRun = 8;
  PlaneSum<T> job;

  PYINVERSE_INLINE Index runs() const { return ceil_div(job.out_planes, kRun); }
  PYINVERSE_INLINE Index pieces() const { return ceil_div(job.size, kThreads); }
  PYINVERSE_INLINE int reach() const { return (ceil_div(job.taps, kRun) + 1) * kRun; }
  Index blocks() const { return job.signals.batch * pieces() * runs(); }
  Index shared_bytes() const { return reach() * sizeof(Index); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index top = block.number % runs() * kRun;
    const Index first = block.number / runs() % pieces() * kThreads;
    const Index signal = block.number / runs() / pieces();
    const Index filter = job.signals.which ? job.signals.which[signal] : 0;
    const auto* const x = pairs(job.signals.x) + signal * job.in_planes * job.size + first;
    const auto* const gains = pairs(job.spectra) + filter * job.taps * job.size + first;
    auto* const out = reinterpret_cast<Packed<T>*>(job.signals.out) +
                      (signal * job.out_planes + top) * job.size + first;
    Index* const starts = block.memory<Index>();
    block.each(reach(), [&](int k) {
      const bool is_needed = k < job.taps + kRun - 1;
      const Index plane = source_index(top + k + job.offset, job.in_planes, job.boundary);
      starts[k] = is_needed ? plane * job.size : -1;
    });
    block.each(clamped(job.size - first, kThreads), [&](int i) {
      const auto read = [&](int k) {
        return starts[k] < 0 ? Z{} : Packed<T>(x[starts[k] + i]).value;
      };
      Z window[kRun];
      Z sums[kRun] = {};
      PYINVERSE_UNROLL
      for (int k = 0; k < kRun - 1; ++k) window[k] = read(k);
      for (int done = 0; done < job.taps; done += kRun) {
        PYINVERSE_UNROLL
        for (int k = 0; k < kRun; ++k) {
          const int tap = done + k;
          const Z gain = tap < job.taps ? Packed<T>(gains[tap * job.size + i]).value : Z{};
          window[(k + kRun - 1) % kRun] = read(tap + kRun - 1);
          PYINVERSE_UNROLL
          for (int r = 0; r < kRun; ++r) sums[r] = sums[r] + gain * window[(k + r) % kRun];
        }
      }
      PYINVERSE_UNROLL
      for (int r = 0; r < kRun; ++r) {
        if (top + r < job.out_planes) out[r * job.size + i] = {sums[r]};
      }
    });
  }

 private:
  using Z = Complex<T>;

  PYINVERSE_INLINE static const Packed<T>* pairs(const T* values) {
    return reinterpret_cast<const Packed<T>*>(values);
  }
};

}  // namespace pyinverse::cuda

// Shrinkage in sliding DCT blocks. common/sliding_blocks.hpp has the shapes.
#pragma once

#include "common/sliding_blocks.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block of threads owns a tile of the output, and takes the DCT blocks that touch it one at a
// time. So no sum is atomic, and results repeat exactly.
template <class T>
struct ShrinkTile {
  Shrinkage<T> job;
  Extent tile, counts;

  explicit ShrinkTile(const Shrinkage<T>& given) : job(given), tile(given.shape) {
    constexpr Index most_samples = 512;
    while (volume(tile) > most_samples) {
      Index& longest = *std::max_element(tile.begin(), tile.end());
      longest = ceil_div(longest, 2);
    }
    for (int axis = 0; axis < 3; ++axis) counts[axis] = ceil_div(job.shape[axis], tile[axis]);
  }

  Index shared_bytes() const {
    return kPartialSums * sizeof(double) + (3 * volume(job.block) + 2 * volume(tile)) * sizeof(T);
  }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Memory memory = memory_of(block);
    const Index signal = block.number / volume(counts) * volume(job.shape);
    Extent origin = unravelled(block.number % volume(counts), counts);
    for (int axis = 0; axis < 3; ++axis) origin[axis] *= tile[axis];

    block.each(volume(tile), [&](int i) { memory.sums[i] = memory.weights[i] = 0; });
    const auto each_start = [&](int axis, auto visit) {
      for (Index at = origin[axis] - job.block[axis] + 1; at < origin[axis] + tile[axis]; ++at) {
        if (starts_block(at, job.shape[axis], job.stride[axis])) visit(at);
      }
    };
    each_start(0, [&](Index start0) {
      each_start(1, [&](Index start1) {
        each_start(
            2, [&](Index start2) { add_block(block, signal, origin, {start0, start1, start2}); });
      });
    });
    block.each(volume(tile), [&](int i) {
      Extent at = unravelled(i, tile);
      for (int axis = 0; axis < 3; ++axis) at[axis] += origin[axis];
      if (!inside(at, job.shape)) return;
      job.out[signal + ravelled(at, job.shape)] = memory.sums[i] / memory.weights[i];
    });
  }

 private:
  struct Memory {
    double* partial;           // (kPartialSums)
    T *values, *gains, *copy;  // (job.block)
    T *sums, *weights;         // (tile)
  };

  PYINVERSE_INLINE Memory memory_of(const Block& block) const {
    double* const partial = block.memory<double>();
    T* const values = reinterpret_cast<T*>(partial + kPartialSums);
    const Index size = volume(job.block);
    T* const sums = values + 3 * size;
    return {partial, values, values + size, values + 2 * size, sums, sums + volume(tile)};
  }

  PYINVERSE_INLINE static Extent unravelled(Index i, const Extent& shape) {
    return {i / (shape[1] * shape[2]), i / shape[2] % shape[1], i % shape[2]};
  }

  PYINVERSE_INLINE static Index ravelled(const Extent& at, const Extent& shape) {
    return (at[0] * shape[1] + at[1]) * shape[2] + at[2];
  }

  PYINVERSE_INLINE static bool inside(const Extent& at, const Extent& shape) {
    for (int axis = 0; axis < 3; ++axis) {
      if (at[axis] < 0 || at[axis] >= shape[axis]) return false;
    }
    return true;
  }

  // In place, on every axis.
  PYINVERSE_INLINE void transform(const Block& block, T* values, bool transposed) const {
    T* const copy = memory_of(block).copy;
    const int size = volume(job.block);
    int pitch = size;
    for (int axis = 0; axis < 3; ++axis) {
      const int n = job.block[axis];
      const double* matrix = job.matrices[axis];
      pitch /= n;
      block.each(size, [&](int place) { copy[place] = values[place]; });
      block.each(size, [&](int place) {
        const int k = place / pitch % n;
        const T* line = copy + place - k * pitch;
        T sum = 0;
        for (int i = 0; i < n; ++i) {
          sum += T(matrix[transposed ? i * n + k : k * n + i]) * line[i * pitch];
        }
        values[place] = sum;
      });
    }
  }

  PYINVERSE_INLINE void analyse(const Block& block, const T* signal, const Extent& start,
                                T* values) const {
    block.each(volume(job.block), [&](int i) {
      Extent at = unravelled(i, job.block);
      for (int axis = 0; axis < 3; ++axis) {
        at[axis] = wrapped(start[axis] + at[axis], job.shape[axis]);
      }
      values[i] = signal[ravelled(at, job.shape)];
    });
    transform(block, values, false);
  }

  // `guide` is coefficient k of the pilot, or of x if there is none.
  PYINVERSE_INLINE T gain(int k, T guide) const {
    if (k == 0 && job.keep_mean) return 1;
    const T scale = noise_scale(job, k);
    if (!job.pilot) return std::abs(guide) > scale;
    return wiener_gain(guide * scale);
  }

  PYINVERSE_INLINE void add_block(const Block& block, Index signal, const Extent& origin,
                                  const Extent& start) const {
    const Memory memory = memory_of(block);
    const int size = volume(job.block);
    analyse(block, job.x + signal, start, memory.values);
    if (job.pilot) analyse(block, job.pilot + signal, start, memory.gains);
    block.each(size, [&](int k) {
      memory.gains[k] = gain(k, job.pilot ? memory.gains[k] : memory.values[k]);
      memory.values[k] *= memory.gains[k];
    });
    sum_into(block, memory.partial, size,
             [&](Index k) { return memory.gains[k] * memory.gains[k]; });
    transform(block, memory.values, true);
    block.each(size, [&](int i) {
      const T weight = memory.partial[0] > 1 ? 1 / memory.partial[0] : 1;
      Extent at = unravelled(i, job.block);
      T squared_window = size;
      for (int axis = 0; axis < 3; ++axis) {
        const T first_row = job.matrices[axis][at[axis]];
        squared_window *= first_row * first_row;
        at[axis] += start[axis] - origin[axis];
      }
      if (!inside(at, tile)) return;
      memory.sums[ravelled(at, tile)] += weight * memory.values[i];
      memory.weights[ravelled(at, tile)] += weight * squared_window;
    });
  }
};

}  // namespace pyinverse::cuda

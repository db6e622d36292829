// Shrinks a group of DCT blocks at once. Each method leaves the restored blocks in shared memory,
// as (samples of a block, pitch), with one more row for their weights.
#pragma once

#include "common/sliding_blocks.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

using Triple = std::array<int, 3>;

PYINVERSE_INLINE int product_of(const Triple& sizes) { return sizes[0] * sizes[1] * sizes[2]; }

// Turns a place in a box into its three indices.
class Unraveller {
 public:
  PYINVERSE_INLINE explicit Unraveller(const Triple& sizes)
      : rows_(sizes[1]), columns_(sizes[2]), by_rows_(sizes[1]), by_columns_(sizes[2]) {}
  PYINVERSE_INLINE Triple operator()(int place) const {
    const int line = by_columns_.quotient(place);
    const int plane = by_rows_.quotient(line);
    return {plane, line - plane * rows_, place - line * columns_};
  }

 private:
  int rows_, columns_;
  Divisor by_rows_, by_columns_;
};

// Of a block that starts less than one length before the axis, or on it.
PYINVERSE_INLINE Index wrapped_once(Index position, Index length) {
  return position < 0 ? position + length : position < length ? position : position - length;
}

// `guide` is coefficient k of the pilot, or of x if there is none.
template <class T>
PYINVERSE_INLINE T block_gain(const BlockShrinkage<T>& job, int k, T scale, T guide) {
  if (k == 0 && job.keep_mean) return 1;
  return job.pilot ? wiener_gain(guide * scale) : T(std::abs(guide) > scale);
}

template <class T>
PYINVERSE_INLINE T block_weight(T squared_gains) {
  return squared_gains > 1 ? 1 / squared_gains : 1;
}

// For the default blocks of pictures and volumes. A thread holds one in its registers.
template <class T, int planes, int side>
struct ShrinkInRegisters {
  static constexpr int kSize = planes * side * side;
  static constexpr int kThreads = kSize * sizeof(T) <= 128 ? 256 : 128;
  static constexpr int kLeastMembers = 1;
  static constexpr int kMostMembers = kThreads;

  static bool serves(const Extent& block) { return block == Extent{planes, side, side}; }
  PYINVERSE_INLINE static int pitch(int members) { return members; }
  // The blocks and their weights, the three matrices, and the noise's scales.
  static Index elements(Index, int members) { return (kSize + 1) * members + kTables + kSize; }

  PYINVERSE_INLINE static void prepare(const Block& block, const BlockShrinkage<T>& job,
                                       int members, T* memory) {
    T* const tables = memory + (kSize + 1) * members;
    block.each(kTables + kSize, [&](int i) {
      const int axis = i / (side * side);
      const int entry = i % (side * side);
      if (i >= kTables) {
        tables[i] = noise_scale(job, i - kTables);
      } else if (axis > 0 || planes > 1) {
        tables[i] = job.matrices[axis][entry];
      }
    });
  }

  // `start_of(member)` is where that block starts in the row that begins at `signal`.
  template <class Starts>
  PYINVERSE_INLINE static void shrink(const Block& block, const BlockShrinkage<T>& job,
                                      Index signal, int members, Starts start_of, T* memory) {
    const T* const matrices = memory + (kSize + 1) * members;
    const T* const scales = matrices + kTables;
    block.each(members, [&](int member) {
      const Extent start = start_of(member);
      T* const own = memory + member;
      T values[kSize];
      analyse(job, (job.pilot ? job.pilot : job.x) + signal, start, matrices, values);
      T squared_gains = 0;
      PYINVERSE_UNROLL
      for (int k = 0; k < kSize; ++k) {
        const T gain = own[k * members] = block_gain(job, k, scales[k], values[k]);
        squared_gains += gain * gain;
      }
      if (job.pilot) analyse(job, job.x + signal, start, matrices, values);
      PYINVERSE_UNROLL
      for (int k = 0; k < kSize; ++k) values[k] *= own[k * members];
      transform<true>(matrices, values);
      PYINVERSE_UNROLL
      for (int k = 0; k < kSize; ++k) own[k * members] = values[k];
      own[kSize * members] = block_weight(squared_gains);
    });
  }

 private:
  static constexpr int kTables = 3 * side * side;

  PYINVERSE_INLINE static void analyse(const BlockShrinkage<T>& job, const T* signal,
                                       const Extent& start, const T* matrices, T* values) {
    const Extent& shape = job.shape;
    PYINVERSE_UNROLL
    for (int line = 0; line < planes * side; ++line) {
      const Index plane = wrapped_once(start[0] + line / side, shape[0]);
      const Index row = wrapped_once(start[1] + line % side, shape[1]);
      const T* const samples = signal + (plane * shape[1] + row) * shape[2];
      PYINVERSE_UNROLL
      for (int i = 0; i < side; ++i) {
        values[line * side + i] = samples[wrapped_once(start[2] + i, shape[2])];
      }
    }
    transform<false>(matrices, values);
  }

  template <bool transposed>
  PYINVERSE_INLINE static void transform(const T* matrices, T* values) {
    if constexpr (planes > 1) along<side * side, transposed>(matrices, values);
    along<side, transposed>(matrices + side * side, values);
    along<1, transposed>(matrices + 2 * side * side, values);
  }

  template <int stride, bool transposed>
  PYINVERSE_INLINE static void along(const T* matrix, T* values) {
    PYINVERSE_UNROLL
    for (int line = 0; line < kSize / side; ++line) {
      T* const own = values + line / stride * stride * side + line % stride;
      T sums[side] = {};
      PYINVERSE_UNROLL
      for (int p = 0; p < side * side; ++p) {
        const int k = p % side;
        const int i = p / side;
        sums[k] += matrix[transposed ? i * side + k : k * side + i] * own[i * stride];
      }
      PYINVERSE_UNROLL
      for (int k = 0; k < side; ++k) own[k * stride] = sums[k];
    }
  }
};

// For any block. Each transform is a matrix product, in which a thread sums four coefficients of
// `across` blocks.
template <class T, int across>
struct ShrinkByProducts {
  static constexpr int kThreads = 256;
  static constexpr int kLeastMembers = across;
  static constexpr int kMostMembers = across > 1 ? 64 : 1;

  static bool serves(const Extent&) { return true; }
  // The spare quad spreads a block's samples over the banks.
  PYINVERSE_INLINE static int pitch(int members) { return members > 4 ? members + 4 : members; }
  static Index elements(Index size, int members) {
    return (3 * size + 1 + kParts) * pitch(members);
  }

  PYINVERSE_INLINE static void prepare(const Block&, const BlockShrinkage<T>&, int, T*) {}

  template <class Starts>
  PYINVERSE_INLINE static void shrink(const Block& block, const BlockShrinkage<T>& job,
                                      Index signal, int members, Starts start_of, T* memory) {
    const int size = volume(job.block);
    const int row = pitch(members);
    T* const values = memory;
    T* const weights = values + size * row;
    T* const partial = weights + row;
    T* const spare = partial + kParts * row;
    T* const pilot = spare + size * row;
    // The transforms go to and fro between two buffers.
    const bool swaps = ((job.block[0] > 1) + (job.block[1] > 1) + (job.block[2] > 1)) % 2;
    T* const coefficients = swaps ? spare : values;
    if (job.pilot) {
      T* const samples = swaps ? spare : pilot;
      load(block, job, job.pilot + signal, members, start_of, samples);
      transform(block, job, job.transposes, members, samples, swaps ? pilot : spare);
    }
    load(block, job, job.x + signal, members, start_of, values);
    transform(block, job, job.transposes, members, values, spare);

    const T* const guides = job.pilot ? pilot : coefficients;
    const int lanes = members / across;
    block.each(kParts * lanes, [&](int t) {
      const int first = t % lanes * across;
      T squared_gains[across] = {};
      for (int k = t / lanes; k < size; k += kParts) {
        const T scale = noise_scale(job, k);
        PYINVERSE_UNROLL
        for (int c = 0; c < across; ++c) {
          const T gain = block_gain(job, k, scale, guides[k * row + first + c]);
          coefficients[k * row + first + c] *= gain;
          squared_gains[c] += gain * gain;
        }
      }
      PYINVERSE_UNROLL
      for (int c = 0; c < across; ++c) partial[t / lanes * row + first + c] = squared_gains[c];
    });
    block.each(members, [&](int member) {
      T squared_gains = 0;
      for (int part = 0; part < kParts; ++part) squared_gains += partial[part * row + member];
      weights[member] = block_weight(squared_gains);
    });
    transform(block, job, job.matrices, members, coefficients, swaps ? values : spare);
  }

 private:
  static constexpr int kParts = 32;  // Partial sums of a block's squared gains.

  struct alignas(across == 4 ? 16 : sizeof(T)) Members {
    T values[across];
  };

  template <class Starts>
  PYINVERSE_INLINE static void load(const Block& block, const BlockShrinkage<T>& job,
                                    const T* signal, int members, Starts start_of, T* to) {
    const int size = volume(job.block);
    const Divisor by_size(size);
    const Unraveller unravelled({int(job.block[0]), int(job.block[1]), int(job.block[2])});
    block.each(members * size, [&](int t) {
      const int member = by_size.quotient(t);
      const int place = t - member * size;
      const Extent start = start_of(member);
      const Triple at = unravelled(place);
      Index from = 0;
      PYINVERSE_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        from = from * job.shape[axis] + wrapped_once(start[axis] + at[axis], job.shape[axis]);
      }
      to[place * pitch(members) + member] = signal[from];
    });
  }

  // Multiplies each line, as a row, by its axis's factor. Neighbouring threads then read
  // neighbours.
  PYINVERSE_INLINE static void transform(const Block& block, const BlockShrinkage<T>& job,
                                         const T* const* factors, int members, T* from, T* to) {
    const int size = volume(job.block);
    const int lanes = members / across;
    int inner = size;
    PYINVERSE_ROLLED
    for (int axis = 0; axis < 3; ++axis) {
      const int n = job.block[axis];
      if (n == 1) continue;
      inner /= n;
      const int quads = whole_quads(n) / 4;
      const int stride = inner * pitch(members);
      const Unraveller unravelled({size / n, quads, lanes});
      block.each(size / n * quads * lanes, [&](int t) {
        const auto [line, quad, lane] = unravelled(t);
        const int first = line / inner * n * stride + line % inner * pitch(members) + lane * across;
        multiply(factors[axis], n, quad, quads, from + first, to + first, stride);
      });
      T* const made = to;
      to = from;
      from = made;
    }
  }

  // Makes the outputs `first`, `first + spacing` and so on, of those that the line has.
  PYINVERSE_INLINE static void multiply(const T* factor, int n, int first, int spacing,
                                        const T* line, T* out, int stride) {
    int outputs[4];
    Members sums[4] = {};
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) outputs[j] = first + j * spacing < n ? first + j * spacing : first;
    PYINVERSE_UNROLL_8
    for (int i = 0; i < n; ++i) {
      const Members x = *reinterpret_cast<const Members*>(line + i * stride);
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) {
        const T entry = factor[i * n + outputs[j]];
        PYINVERSE_UNROLL
        for (int c = 0; c < across; ++c) sums[j].values[c] += entry * x.values[c];
      }
    }
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) *reinterpret_cast<Members*>(out + outputs[j] * stride) = sums[j];
  }
};

}  // namespace pyinverse::cuda

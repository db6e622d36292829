// Shrinkage in sliding DCT blocks. common/sliding_blocks.hpp has the shapes.
//
// Each lane works on its own tile, so every stride and block size reads aligned vectors and adds to
// them without shuffles. The axes are transformed in turn, and an outer axis's transform is shared
// by all the blocks along the inner ones, on the way back too.
#pragma once

#include <vector>

#ifdef __SSE2__
#include <xmmintrin.h>
#endif

#include "cpu/dct.hpp"
#include "cpu/lanes.hpp"
#include "cpu/pool.hpp"
#include "cpu/shrink_tiling.hpp"

namespace pyinverse::PYINVERSE_ISA {

// While it lives, this thread treats subnormal numbers as zero: x86 takes a slow path for them.
class FlushSubnormals {
#ifdef __SSE2__
 public:
  FlushSubnormals() { _mm_setcsr(saved_ | kFlushResults | kFlushOperands); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000, kFlushOperands = 0x40;
  const unsigned saved_ = _mm_getcsr();
#endif
};

// One thread's scratch memory, and its work on a group of tiles.
template <class T>
class TileShrinker {
 public:
  TileShrinker(const Shrinkage<T>& job, const ShrinkTiling<T>& tiling)
      : job_(job), tiling_(tiling), noise_scales_(volume(job.block)) {
    axes_.reserve(3);
    for (int axis = 0; axis < 3; ++axis) axes_.emplace_back(job, tiling, axis);
    coefficients_ = Buffer<V>(volume(job.block));
    for (Index k = 0; k < volume(job.block); ++k) noise_scales_[k] = noise_scale(job, k);
    if (job.keep_mean && !job.pilot) noise_scales_[0] = -1;  // Every magnitude exceeds it.
  }

  void shrink_group(Index group) {
    [[maybe_unused]] const FlushSubnormals flush;
    place_lanes(group);
    const Axis& outer = axes_[0];
    Index gathered = 0, scattered = 0;
    for (const Start& start : outer.starts) {
      for (; scattered < start.position; ++scattered) scatter(scattered);
      gathered = std::max(gathered, start.position);
      for (; gathered < start.position + job_.block[0]; ++gathered) gather(gathered);
      shrink_slab<0>(outer.arrays(), start.position, start.exists);
    }
    for (; scattered < tiling_.span[0]; ++scattered) scatter(scattered);
  }

 private:
  using V = Vector<T>;
  static constexpr int kWide = kLanes<T>;

  // Where a block starts in some lane's tile, counted from the start of the span.
  struct Start {
    V exists;  // 1 or 0
    Index position;
  };

  // Each is (this axis, inner axes, coefficients of the outer axes); `weights` lacks the last.
  struct Arrays {
    V *x, *pilot, *sums, *weights;
  };

  // What the blocks along one axis read and add to. Sums and weights are zero between uses.
  struct Axis {
    Axis(const Shrinkage<T>& job, const ShrinkTiling<T>& tiling, int axis)
        : block(job.block[axis]),
          general(job.matrices[axis], block),
          squared_window(block),
          offsets(block) {
      for (int inner = axis + 1; inner < 3; ++inner) samples *= tiling.span[inner];
      lines = samples;
      for (int outer = 0; outer < axis; ++outer) lines *= job.block[outer];
      // Transposes run up to a square of lanes past a plane's end.
      pitch = axis == 0 ? lines + kWide : lines;
      weight_pitch = axis == 0 ? pitch : samples;
      depth = axis == 0 ? block : tiling.span[axis];
      for (Index i = 0; i < block; ++i) {
        const double window = job.matrices[axis][i] * std::sqrt(double(block));
        squared_window[i] = window * window;
        windowed |= std::abs(window - 1) > 1e-14;
      }
      const Index count = depth * (3 * pitch + weight_pitch);
      memory = Buffer<V>(count);
      std::fill_n(arrays().sums, depth * (pitch + weight_pitch), V{});
    }

    Arrays arrays() const {
      V* const first = memory.data();
      const Index size = depth * pitch;
      return {first, first + size, first + 2 * size, first + 3 * size};
    }

    // Calls visit(transform).
    template <class Visit>
    void with_transform(Visit visit) const {
      switch (windowed ? 0 : block) {
        case 4:
          return visit(FixedTransform<T, 4>{});
        case 5:
          return visit(FixedTransform<T, 5>{});
        case 6:
          return visit(FixedTransform<T, 6>{});
        case 7:
          return visit(FixedTransform<T, 7>{});
        case 8:
          return visit(FixedTransform<T, 8>{});
        default:
          return visit(general);
      }
    }

    Index block;
    GeneralTransform<T> general;
    std::vector<T> squared_window;
    bool windowed = false;
    Index samples = 1;  // At each position along this axis.
    Index lines;        // Those times the outer axes' coefficients.
    Index pitch, weight_pitch;
    Index depth;  // How many positions are held. The first axis is a ring, one block deep.
    Buffer<V> memory;
    std::vector<Start> starts;
    std::vector<Index> offsets;  // Of the current block's positions.
  };

  struct Lane {
    Index signal;  // The offset of its signal.
    Extent origin;
    bool spare;  // Then it repeats the last tile, and writes nothing.
  };

  void place_lanes(Index group) {
    const Index tiles = job_.rows * volume(tiling_.counts);
    for (int l = 0; l < kWide; ++l) {
      Lane& lane = lanes_[l];
      lane.spare = group * kWide + l >= tiles;
      Index number = std::min(group * kWide + l, tiles - 1);
      for (int axis = 2; axis >= 0; --axis) {
        lane.origin[axis] = number % tiling_.counts[axis] * tiling_.tile[axis];
        number /= tiling_.counts[axis];
      }
      lane.signal = number * volume(job_.shape);
    }
    for (int axis = 0; axis < 3; ++axis) find_starts(axis);
  }

  void find_starts(int axis) {
    const Index length = job_.shape[axis];
    const Index stride = job_.stride[axis];
    const Index lead = tiling_.lead[axis];
    std::vector<Start>& starts = axes_[axis].starts;
    starts.clear();
    const Index lead_step = length % stride == 0 ? stride : 1;
    for (Index at = -lead; at < tiling_.tile[axis]; at += at < 0 ? lead_step : stride) {
      Start start{V{}, lead + at};
      for (int l = 0; l < kWide; ++l) {
        const Index position = lanes_[l].origin[axis] + at;
        start.exists[l] = at < 0 ? starts_block(position, length, stride) : position < length;
      }
      if (any_lane<T>(start.exists != 0)) starts.push_back(start);
    }
  }

  // Reads one plane of every lane's span into the ring.
  void gather(Index plane) {
    const Axis& outer = axes_[0];
    const Index slot = plane % outer.depth * outer.pitch;
    Index lines[kWide], columns[kWide], planes[kWide], rows[kWide];
    for (int l = 0; l < kWide; ++l) {
      const Extent& origin = lanes_[l].origin;
      planes[l] = wrapped(origin[0] - tiling_.lead[0] + plane, job_.shape[0]);
      rows[l] = wrapped(origin[1] - tiling_.lead[1], job_.shape[1]);
      columns[l] = wrapped(origin[2] - tiling_.lead[2], job_.shape[2]);
    }
    for (Index row = 0; row < tiling_.span[1]; ++row) {
      for (int l = 0; l < kWide; ++l) {
        lines[l] = lanes_[l].signal + (planes[l] * job_.shape[1] + rows[l]) * job_.shape[2];
        if (++rows[l] == job_.shape[1]) rows[l] = 0;
      }
      const Index to = slot + row * tiling_.span[2];
      gather_line(job_.x, lines, columns, outer.arrays().x + to);
      if (job_.pilot) gather_line(job_.pilot, lines, columns, outer.arrays().pilot + to);
    }
  }

  void gather_line(const T* from, const Index* lines, const Index* first_columns, V* to) const {
    const Index length = job_.shape[2];
    Index columns[kWide];
    std::copy_n(first_columns, kWide, columns);
    for (Index i = 0; i < tiling_.span[2]; i += kWide) {
      V square[kWide];
      PYINVERSE_UNROLL
      for (int l = 0; l < kWide; ++l) {
        if (columns[l] + kWide <= length) {
          square[l] = load(from + lines[l] + columns[l]);
          columns[l] += kWide;
        } else {
          square[l] = load_wrapping(from + lines[l], length, columns[l]);
        }
      }
      transpose<T>(square);
      PYINVERSE_UNROLL
      for (int l = 0; l < kWide; ++l) to[i + l] = square[l];
    }
  }

  __attribute__((noinline)) static V load_wrapping(const T* line, Index length, Index& column) {
    T values[kWide];
    for (T& value : values) {
      if (column == length) column = 0;
      value = line[column++];
    }
    return load(values);
  }

  // Writes the part of a finished plane that lies in the tiles, and clears its place in the ring.
  void scatter(Index plane) {
    const Axis& outer = axes_[0];
    const Index slot = plane % outer.depth * outer.pitch;
    V* const sums = outer.arrays().sums + slot;
    V* const weights = outer.arrays().weights + slot;
    const Index within = plane - tiling_.lead[0];
    if (within >= 0 && within < tiling_.tile[0]) {
      for (Index row = 0; row < tiling_.tile[1]; ++row) {
        const Index first = (tiling_.lead[1] + row) * tiling_.span[2] + tiling_.lead[2];
        scatter_line(within, row, sums + first, weights + first);
      }
    }
    std::fill_n(sums, outer.lines, V{});
    std::fill_n(weights, outer.lines, V{});
  }

  void scatter_line(Index plane, Index row, const V* sums, const V* weights) const {
    const Extent& shape = job_.shape;
    Index firsts[kWide], counts[kWide];
    for (int l = 0; l < kWide; ++l) {
      const Lane& lane = lanes_[l];
      const Extent at{lane.origin[0] + plane, lane.origin[1] + row, lane.origin[2]};
      const bool inside = !lane.spare && at[0] < shape[0] && at[1] < shape[1];
      firsts[l] = lane.signal + (at[0] * shape[1] + at[1]) * shape[2] + at[2];
      counts[l] = inside ? std::min(tiling_.tile[2], shape[2] - at[2]) : 0;
    }
    for (Index i = 0; i < tiling_.tile[2]; i += kWide) {
      V square[kWide];
      PYINVERSE_UNROLL
      for (int l = 0; l < kWide; ++l) square[l] = sums[i + l] / weights[i + l];
      transpose<T>(square);
      PYINVERSE_UNROLL
      for (int l = 0; l < kWide; ++l) {
        if (i + kWide <= counts[l]) {
          store(job_.out + firsts[l] + i, square[l]);
        } else if (i < counts[l]) {
          store_first(job_.out + firsts[l] + i, square[l], counts[l] - i);
        }
      }
    }
  }

  // All the blocks that start at `position` of this axis.
  template <int axis>
  void shrink_slab(const Arrays& arrays, Index position, V exists) {
    Axis& here = axes_[axis];
    if (here.block == 1 && !here.windowed) {
      const Index slot = position % here.depth;
      const Index at = slot * here.pitch;
      const Arrays slab{arrays.x + at, arrays.pilot + at, arrays.sums + at,
                        arrays.weights + slot * here.weight_pitch};
      return shrink_along<axis + 1>(slab, exists);
    }
    const Arrays inner = axes_[axis + 1].arrays();
    Index* const offsets = here.offsets.data();
    for (Index i = 0; i < here.block; ++i) offsets[i] = (position + i) % here.depth * here.pitch;
    here.with_transform([&](const auto& transform) {
      analyse_lines(transform, arrays.x, offsets, here.lines, inner.x);
      if (job_.pilot) analyse_lines(transform, arrays.pilot, offsets, here.lines, inner.pilot);
    });
    shrink_along<axis + 1>(inner, exists);
    here.with_transform([&](const auto& transform) {
      synthesise_lines(transform, inner.sums, here.lines, offsets, arrays.sums);
    });
    for (Index i = 0; i < here.block; ++i) {
      V* const to = arrays.weights + (position + i) % here.depth * here.weight_pitch;
      const T window = here.squared_window[i];
      for (Index s = 0, count = here.samples; s < count; ++s) to[s] += window * inner.weights[s];
    }
    std::fill_n(inner.weights, here.samples, V{});
  }

  template <int axis>
  void shrink_along(const Arrays& arrays, V exists) {
    if constexpr (axis == 2) {
      axes_[2].with_transform([&](const auto& transform) {
        if (job_.pilot) return shrink_blocks<true>(transform, arrays, exists);
        shrink_blocks<false>(transform, arrays, exists);
      });
    } else {
      for (const Start& start : axes_[axis].starts) {
        shrink_slab<axis>(arrays, start.position, exists * start.exists);
      }
    }
  }

  // Line l is from[offsets[i] + l]; `to` is (lines, block).
  template <class Transform>
  __attribute__((noinline, flatten)) static void analyse_lines(const Transform& transform,
                                                               const V* from, const Index* offsets,
                                                               Index lines, V* to) {
    auto line = transform.line(0);
    for (Index l = 0; l < lines; ++l, to += transform.size()) {
      transform.each([&](Index i) { line[i] = from[offsets[i] + l]; });
      transform.analyse(line);
      transform.each([&](Index k) { to[k] = line[k]; });
    }
  }

  // The transpose, which adds to `to` and clears `from`.
  template <class Transform>
  __attribute__((noinline, flatten)) static void synthesise_lines(const Transform& transform,
                                                                  V* from, Index lines,
                                                                  const Index* offsets, V* to) {
    auto line = transform.line(0);
    for (Index l = 0; l < lines; ++l, from += transform.size()) {
      transform.each([&](Index k) { line[k] = std::exchange(from[k], V{}); });
      transform.synthesise(line);
      transform.each([&](Index i) { to[offsets[i] + l] += line[i]; });
    }
  }

  // The blocks along the last axis, whose other axes are transformed already.
  template <bool has_pilot, class Transform>
  __attribute__((noinline, flatten)) void shrink_blocks(const Transform& transform, Arrays arrays,
                                                        V exists) const {
    const Axis& last = axes_[2];
    const Index lines = last.lines;
    const Index size = transform.size();
    const T* const squared_window = last.squared_window.data();
    const T* const noise_scales = noise_scales_.data();
    V* const coefficients = coefficients_.data();
    const V one = broadcast<T>(1);
    auto line = transform.line(0);
    auto gains = transform.line(1);
    for (const Start& start : last.starts) {
      const Index first = start.position * lines;
      V squared_gains{};
      for (Index l = 0; l < lines; ++l) {
        const T* const scales = noise_scales + l * size;
        if constexpr (has_pilot) {
          transform.each([&](Index i) { gains[i] = arrays.pilot[first + i * lines + l]; });
          transform.analyse(gains);
          transform.each([&](Index k) { gains[k] = wiener_gain(gains[k] * scales[k]); });
          if (l == 0 && job_.keep_mean) gains[0] = one;
        }
        transform.each([&](Index i) { line[i] = arrays.x[first + i * lines + l]; });
        transform.analyse(line);
        V line_squares{};
        transform.each([&](Index k) {
          if constexpr (has_pilot) {
            coefficients[l * size + k] = gains[k] * line[k];
            line_squares += gains[k] * gains[k];
          } else {
            const auto unsigned_value = (V)((Mask<T>)line[k] & ~(Mask<T>)(-V{}));
            const Mask<T> kept = unsigned_value > scales[k];
            coefficients[l * size + k] = (V)((Mask<T>)line[k] & kept);
            line_squares += (V)((Mask<T>)one & kept);
          }
        });
        squared_gains += line_squares;
      }
      const V weight = exists * start.exists / larger(squared_gains, one);
      for (Index l = 0; l < lines; ++l) {
        transform.each([&](Index k) { line[k] = coefficients[l * size + k]; });
        transform.synthesise(line);
        transform.each([&](Index i) { arrays.sums[first + i * lines + l] += weight * line[i]; });
      }
      V* const weights = arrays.weights + start.position;
      transform.each([&](Index i) { weights[i] += weight * squared_window[i]; });
    }
  }

  const Shrinkage<T>& job_;
  const ShrinkTiling<T>& tiling_;
  std::vector<T> noise_scales_;
  std::vector<Axis> axes_;
  Buffer<V> coefficients_;
  Lane lanes_[kWide];
};

template <class T>
void shrink_in_blocks(Shrinkage<T> job, const Threads& threads) {
  if (job.rows == 0) return;
  // A picture streams along its columns, which takes no change of layout.
  if (job.shape[0] == 1 && job.block[0] == 1) {
    std::swap(job.shape[0], job.shape[1]);
    std::swap(job.block[0], job.block[1]);
    std::swap(job.stride[0], job.stride[1]);
    std::swap(job.matrices[0], job.matrices[1]);
  }
  const ShrinkTiling<T> tiling(job, kLanes<T>);
  const Index scratch_vectors = 8 * job.block[0] * tiling.span[1] * tiling.span[2];
  const JobSize size{tiling.groups(), tiling.group_nanoseconds(), scratch_vectors * VECTOR_BYTES};
  parallel_for(threads, size, [&](Ranges& ranges) {
    TileShrinker<T> shrinker(job, tiling);
    for (Index group, end; ranges.next(group, end);) {
      for (; group < end; ++group) shrinker.shrink_group(group);
    }
  });
}

}  // namespace pyinverse::PYINVERSE_ISA

// Shrinkage in sliding DCT blocks. common/sliding_blocks.hpp has the shapes.
#pragma once

#include "cuda/shrink_group.cuh"

namespace pyinverse::cuda {

// The blocks that touch a tile, along one axis. They are numbered from the first.
struct TouchingBlocks {
  int stride;
  int before;   // How many start before the tile.
  int wrapped;  // How many of those are the axis's last blocks, which are out of step by `seam`.
  int seam;
  int count;
  int samples;  // Of the tile.

  TouchingBlocks() = default;

  // `origin` is a multiple of `step`.
  PYINVERSE_INLINE TouchingBlocks(Index origin, int tile, Index length, int block, int step)
      : stride(step), samples(clamped(length - origin, tile)) {
    const int reach = block - 1;
    const int inside = clamped(origin, reach);
    seam = inside < reach ? int((stride - length % stride) % stride) : 0;
    wrapped = inside < reach ? (reach - inside + seam) / stride : 0;
    before = inside / stride + wrapped;
    count = before + (samples + stride - 1) / stride;
  }

  // From the tile's origin.
  PYINVERSE_INLINE int start(int number) const {
    return (number - before) * stride + (number < wrapped ? seam : 0);
  }
};

// A block of threads owns a tile of the output. It shrinks the DCT blocks that touch it a group at
// a time, and each sample then gathers its share of those. So no sum is atomic, and results repeat
// exactly.
template <class T, class Method>
struct ShrinkTile : Occupancy<Method::kThreads, 2> {
  BlockShrinkage<T> job;
  Triple tile, group;
  Extent counts;

  // The largest group and tile that suit `room` bytes, or else the smallest.
  ShrinkTile(const BlockShrinkage<T>& given, Index room) : job(given), group{1, 1, 1} {
    const int axes = (job.block[0] > 1) + (job.block[1] > 1) + (job.block[2] > 1);
    Triple starts;
    for (int axis = 0; axis < 3; ++axis) {
      const Index stride = job.stride[axis];
      const Index shared = (job.block[axis] - 1) / stride;  // With the tile before.
      const Index wanted = job.block[axis] == 1 && axis < 2 ? 1 : kStartsOfATile[axes];
      const Index own = std::max(wanted - shared, shared + 1);
      tile[axis] = stride * std::min(own, ceil_div(job.shape[axis], stride));
      starts[axis] = tile[axis] / stride + shared;
    }
    while (2 * product_of(tile) * Index(sizeof(T)) > room / 4 && halve_tile()) {
    }
    while (product_of(group) < Method::kLeastMembers) double_group(starts);
    while (product_of(group) < std::min(Method::kMostMembers, product_of(starts)) &&
           bytes_for(2 * product_of(group)) <= room / 2) {
      double_group(starts);
    }
    for (int axis = 0; axis < 3; ++axis) counts[axis] = ceil_div(job.shape[axis], tile[axis]);
  }

  Index blocks() const { return job.rows * volume(counts); }
  Index shared_bytes() const { return bytes_for(product_of(group)); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    T* const sums = block.memory<T>();
    T* const weights = sums + whole_quads(product_of(tile));
    T* const memory = weights + whole_quads(product_of(tile));
    Extent origin;
    TouchingBlocks along[3];
    Index number = block.number;
    PYINVERSE_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      origin[axis] = number % counts[axis] * tile[axis];
      number /= counts[axis];
      along[axis] = {origin[axis], tile[axis], job.shape[axis], int(job.block[axis]),
                     int(job.stride[axis])};
    }
    const Index signal = number * volume(job.shape);

    Method::prepare(block, job, product_of(group), memory);
    block.each(product_of(tile), [&](int i) { sums[i] = weights[i] = 0; });
    const Unraveller member_at(group);
    Triple first;
    const auto start_of = [&](int member) {
      const Triple at = member_at(member);
      Extent start;
      PYINVERSE_UNROLL
      for (int axis = 0; axis < 3; ++axis) {  // Members past the last block repeat it.
        const int own = std::min(first[axis] + at[axis], along[axis].count - 1);
        start[axis] = origin[axis] + along[axis].start(own);
      }
      return start;
    };
    for (first[0] = 0; first[0] < along[0].count; first[0] += group[0]) {
      for (first[1] = 0; first[1] < along[1].count; first[1] += group[1]) {
        for (first[2] = 0; first[2] < along[2].count; first[2] += group[2]) {
          Method::shrink(block, job, signal, product_of(group), start_of, memory);
          gather(block, along, first, memory, sums, weights);
        }
      }
    }
    const Unraveller sample_at(tile);
    block.each(product_of(tile), [&](int i) {
      const Triple at = sample_at(i);
      Index place = 0;
      PYINVERSE_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        if (at[axis] >= along[axis].samples) return;
        place = place * job.shape[axis] + origin[axis] + at[axis];
      }
      job.out[signal + place] = sums[i] / weights[i];
    });
  }

 private:
  // Along each axis, by how many axes a block has. Those at its edge are shrunk again by the next.
  static constexpr Index kStartsOfATile[] = {64, 64, 32, 8};

  Index bytes_for(int members) const {
    const Index elements = Method::elements(volume(job.block), members);
    return (2 * whole_quads(product_of(tile)) + elements) * sizeof(T);
  }

  bool halve_tile() {
    Triple steps;
    for (int axis = 0; axis < 3; ++axis) steps[axis] = tile[axis] / job.stride[axis];
    const int axis = std::max_element(steps.begin(), steps.end()) - steps.begin();
    tile[axis] = ceil_div(steps[axis], 2) * job.stride[axis];
    return steps[axis] > 1;
  }

  // The last axis first, along which samples are neighbours.
  void double_group(const Triple& starts) {
    int axis = 2;
    while (axis > 0 && group[axis] >= starts[axis]) --axis;
    group[axis] *= 2;
  }

  // Adds the group that begins with the blocks `first` to the samples that it covers.
  PYINVERSE_INLINE void gather(const Block& block, const TouchingBlocks* along, const Triple& first,
                               const T* restored, T* sums, T* weights) const {
    const Triple size{int(job.block[0]), int(job.block[1]), int(job.block[2])};
    const int pitch = Method::pitch(product_of(group));
    const T* const block_weights = restored + product_of(size) * pitch;
    Triple last, corner, covered;
    PYINVERSE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const TouchingBlocks& own = along[axis];
      last[axis] = std::min(first[axis] + group[axis], own.count) - 1;
      corner[axis] = std::max(own.start(first[axis]), 0);
      covered[axis] = std::min(own.start(last[axis]) + size[axis], own.samples) - corner[axis];
    }
    const Unraveller sample_at(covered);
    const Divisor by_stride[] = {Divisor(along[0].stride), Divisor(along[1].stride),
                                 Divisor(along[2].stride)};
    block.each(product_of(covered), [&](int i) {
      Triple at = sample_at(i);
      Triple latest;
      PYINVERSE_UNROLL
      for (int axis = 0; axis < 3; ++axis) {
        at[axis] += corner[axis];
        latest[axis] =
            std::min(along[axis].before + by_stride[axis].quotient(at[axis]), last[axis]);
      }
      // Calls visit(member, sample of its block, the window there over that of a plain DCT).
      const auto each_block = [&](int axis, auto visit) {
        for (int number = latest[axis]; number >= first[axis]; --number) {
          const int offset = at[axis] - along[axis].start(number);
          if (offset >= size[axis]) break;
          visit(number - first[axis], offset, job.matrices[axis][offset]);
        }
      };
      T sum = 0;
      T weight = 0;
      each_block(0, [&](int member0, int offset0, T window0) {
        each_block(1, [&](int member1, int offset1, T window1) {
          const int members = (member0 * group[1] + member1) * group[2];
          const T* const line = restored + (offset0 * size[1] + offset1) * size[2] * pitch;
          each_block(2, [&](int member2, int offset2, T window2) {
            const T own = block_weights[members + member2];
            const T window = window0 * window1 * window2;
            sum += own * line[offset2 * pitch + members + member2];
            weight += own * window * window;
          });
        });
      });
      const int place = (at[0] * tile[1] + at[1]) * tile[2] + at[2];
      sums[place] += sum;
      weights[place] += weight * product_of(size);
    });
  }
};

}  // namespace pyinverse::cuda

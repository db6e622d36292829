// The threaded walk over signals and tiles that both correlation methods run under.
#pragma once

#include <atomic>

#include "cpu/prefetch.hpp"
#include "cpu/tile.hpp"

namespace pyinverse::PYINVERSE_ISA {

// A Method has tile_nanoseconds(), worker_bytes(), can_share_tile(), and a Worker that computes one
// tile, alone or with the threads it is given.
template <class T, class Method>
class TiledCorrelator final : public Correlator<T> {
 public:
  TiledCorrelator(const Correlation& shape, const T* taps, Index filters)
      : shape_(shape), method_(shape, taps, filters) {
    for (int axis = 0; axis < 3; ++axis) tiles_[axis] = ceil_div(shape.out[axis], shape.step[axis]);
  }

  bool apply(const T* x, T* out, Index batch, const std::int64_t* which,
             const Threads& threads) const override {
    std::atomic<bool> finite{true};
    const JobSize size{batch * volume(tiles_), method_.tile_nanoseconds(), method_.worker_bytes()};
    // A few huge tiles go one after another, with the threads working inside each.
    const bool within = method_.can_share_tile() && size.items < 4 * threads.workers &&
                        size.items % threads.workers != 0;
    parallel_for({within ? 1 : threads.workers, threads.interrupted}, size, [&](Ranges& ranges) {
      typename Method::Worker worker(method_, within ? &threads : nullptr);
      FiniteCheck<T> check;
      TileSource<T> source{x, shape_.in, {}, shape_.boundary, x, x + batch * volume(shape_.in)};
      for (Index item, end; ranges.next(item, end);) {
        for (Position at = locate(item); item < end; ++item) {
          source.signal = x + at.signal * volume(shape_.in);
          for (int axis = 0; axis < 3; ++axis) {
            source.corner[axis] = at.corner[axis] + shape_.offset[axis];
          }
          const TileTarget<T> target = target_at(out, at);
          const Index filter = which ? which[at.signal] : 0;
          advance(at);
          Prefetcher prefetcher{at.signal < batch ? input_at(x, at) : PrefetchStream{},
                                stream(target.corner, target.size, shape_.out)};
          if constexpr (Method::kHasLinePrefetcher) {
            if (volume(shape_.tile) == shape_.tile[2]) {
              LinePrefetcher line{prefetcher.input.first_row(), prefetcher.output.first_row()};
              worker.run(filter, source, target, line, check);
              continue;
            }
          }
          worker.run(filter, source, target, prefetcher, check);
        }
      }
      if (!check.all_finite()) finite = false;
    });
    return finite;
  }

 private:
  struct Position {
    Index signal;
    Extent corner;  // Of the tile's outputs.
  };

  Position locate(Index item) const {
    Position at;
    for (int axis = 2; axis >= 0; item /= tiles_[axis--]) {
      at.corner[axis] = item % tiles_[axis] * shape_.step[axis];
    }
    at.signal = item;
    return at;
  }

  PYINVERSE_INLINE void advance(Position& at) const {
    for (int axis = 2; axis >= 0; --axis) {
      if ((at.corner[axis] += shape_.step[axis]) < shape_.out[axis]) return;
      at.corner[axis] = 0;
    }
    ++at.signal;
  }

  PYINVERSE_INLINE static Index flat(Index signal, const Extent& at, const Extent& shape) {
    return ((signal * shape[0] + at[0]) * shape[1] + at[1]) * shape[2] + at[2];
  }

  PYINVERSE_INLINE TileTarget<T> target_at(T* out, const Position& at) const {
    const Extent& shape = shape_.out;
    TileTarget<T> target{
        out + flat(at.signal, at.corner, shape), {}, shape[1] * shape[2], shape[2]};
    for (int axis = 0; axis < 3; ++axis) {
      target.size[axis] = std::min(shape_.step[axis], shape[axis] - at.corner[axis]);
    }
    return target;
  }

  PYINVERSE_INLINE PrefetchStream input_at(const T* x, const Position& at) const {
    Extent first, size;
    for (int axis = 0; axis < 3; ++axis) {
      const Index start = at.corner[axis] + shape_.offset[axis];
      first[axis] = std::clamp<Index>(start, 0, shape_.in[axis] - 1);
      size[axis] = std::min(start + shape_.tile[axis], shape_.in[axis]) - first[axis];
    }
    return stream(x + flat(at.signal, first, shape_.in), size, shape_.in);
  }

  // Volumes are left to the hardware: their tiles would push each other out of the cache.
  PYINVERSE_INLINE static PrefetchStream stream(const T* corner, const Extent& size,
                                                const Extent& shape) {
    constexpr Index bytes = sizeof(T);
    // Along a line the tiles follow each other, and a short one is over before its lines arrive.
    const Index ahead = volume(shape) == shape[2] ? kPrefetchDistance : 0;
    const auto start = reinterpret_cast<std::uintptr_t>(corner) + ahead;
    return {reinterpret_cast<const void*>(start), size[2] * bytes, size[0] > 1 ? 0 : size[1],
            shape[2] * bytes};
  }

  Correlation shape_;
  Extent tiles_;
  Method method_;
};

}  // namespace pyinverse::PYINVERSE_ISA

// Correlation of one tile by FFT (overlap-save).
#pragma once

#include <atomic>
#include <limits>

#include "cpu/fft.hpp"
#include "cpu/scratch.hpp"
#include "cpu/tile.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class FftMethod {
  using Z = typename Fft<T>::Z;
  // Beyond this, spectra are computed as they are needed.
  static constexpr Index kSpectraBytes = Index{24} << 20;

  struct Box {
    Extent begin, end;
  };

 public:
  FftMethod(const Correlation& shape, const T* taps, Index filters)
      : shape_(shape), taps_(taps), fft_(shape.tile) {
    if (filters > 1 && filters * tile_bytes() > kSpectraBytes) return;
    spectra_ = Buffer<Z>(filters * fft_.vectors());
    for (Index f = 0; f < filters; ++f) make_spectrum(f, &spectra_[f * fft_.vectors()]);
  }

  double tile_nanoseconds() const { return 12.0 * fft_.vectors(); }
  Index worker_bytes() const { return tile_bytes() * (spectra_.data() ? 1 : 2); }

  static constexpr bool kHasLinePrefetcher = true;
  bool can_share_tile() const { return tile_bytes() >= 512 << 10; }

  class Worker {
   public:
    Worker(const FftMethod& method, const Threads* team)
        : method_(method), team_(team), scratch_(method.worker_bytes()) {}

    // A NaN or an infinity among the inputs reaches every output, so only those are checked.
    template <class Prefetching>
    void run(Index filter, const TileSource<T>& source, const TileTarget<T>& target,
             Prefetching& prefetcher, FiniteCheck<T>& check) {
      if (team_) return run_with_team(filter, source, target, check);
      if constexpr (std::is_same_v<Prefetching, LinePrefetcher>) {
        if (method_.fft_.can_work_in_place())
          return run_in_place(filter, source, target, prefetcher, check);
      }
      method_.gather(source, scratch_.as<Z>(), {{}, method_.shape_.tile});
      method_.fft_.correlate(scratch_.as<Z>(), spectrum(filter), prefetcher);
      check.merge(method_.scatter(scratch_.as<Z>(), target, {{}, target.size}));
    }

   private:
    void run_in_place(Index filter, const TileSource<T>& source, const TileTarget<T>& target,
                      LinePrefetcher& prefetcher, FiniteCheck<T>& check) {
      constexpr Index lanes = kLanes<T>;
      Z* tile = scratch_.as<Z>();
      const Index vectors = 2 * method_.fft_.vectors(), corner = source.corner[2];
      const T* row = source.row(0, 0);
      const Index begin = std::clamp<Index>(ceil_div(-corner, lanes), 0, vectors);
      const Index end =
          row ? std::clamp((source.shape[2] - corner) / lanes, begin, vectors) : begin;
      const Index whole = target.size[2] / lanes;
      method_.gather(source, tile, {{}, {1, 1, begin * lanes}});
      method_.gather(source, tile, {{0, 0, end * lanes}, method_.shape_.tile});
      const T* first = begin < end ? row + (corner + begin * lanes) : nullptr;
      check.merge(method_.fft_.correlate(tile, spectrum(filter), prefetcher, {first, begin, end},
                                         {target.corner, 0, whole}));
      check.merge(method_.scatter(tile, target, {{0, 0, whole * lanes}, target.size}));
    }

    void run_with_team(Index filter, const TileSource<T>& source, const TileTarget<T>& target,
                       FiniteCheck<T>& check) {
      Z* tile = scratch_.as<Z>();
      for_each_slab(method_.shape_.tile,
                    [&](const Box& box) { method_.gather(source, tile, box); });
      method_.fft_.correlate_together(tile, spectrum(filter), *team_);
      std::atomic<bool> finite{true};
      for_each_slab(target.size, [&](const Box& box) {
        if (!method_.scatter(tile, target, box).all_finite()) finite = false;
      });
      if (!finite) check.see(broadcast(std::numeric_limits<T>::quiet_NaN()));
    }

    template <class Visit>
    void for_each_slab(const Extent& size, Visit visit) const {
      const int axis = size[0] > 1 ? 0 : size[1] > 1 ? 1 : 2;
      const Index unit = axis == 2 ? kLanes<T> : 1, slabs = ceil_div(size[axis], unit);
      parallel_for(*team_, {slabs, 0.25 * volume(size) / slabs, 0}, [&](Ranges& ranges) {
        for (Index begin, end; ranges.next(begin, end);) {
          Box box{{}, size};
          box.begin[axis] = begin * unit;
          box.end[axis] = std::min(end * unit, size[axis]);
          visit(box);
        }
      });
    }

    const Z* spectrum(Index filter) {
      const Index vectors = method_.fft_.vectors();
      if (method_.spectra_.data()) return &method_.spectra_[filter * vectors];
      if (filter != filter_) method_.make_spectrum(filter_ = filter, scratch_.as<Z>() + vectors);
      return scratch_.as<Z>() + vectors;
    }

    const FftMethod& method_;
    const Threads* team_;
    Scratch scratch_;
    Index filter_ = -1;
  };

 private:
  Index tile_bytes() const { return fft_.vectors() * Index{sizeof(Z)}; }

  void make_spectrum(Index filter, Z* to) const {
    const Index count = volume(shape_.taps);
    const T* taps = taps_ + filter * count;
    gather({taps, shape_.taps, {}, Boundary::zero, taps, taps + count}, to, {{}, shape_.tile});
    fft_.to_spectrum(to);
  }

  // Calls visit(r0, r1, column, length, first vector) for the rows of `box`. The tile's first half
  // lies in the real parts and its second in the imaginary ones; a lone row is cut in two.
  template <class Visit>
  PYINVERSE_INLINE void for_each_row(Z* tile, const Box& box, Visit visit) const {
    constexpr Index lanes = kLanes<T>;
    const Index half = fft_.vectors(), row_vectors = shape_.tile[2] / lanes;
    for (Index r0 = box.begin[0]; r0 < box.end[0]; ++r0) {
      for (Index r1 = box.begin[1]; r1 < box.end[1]; ++r1) {
        Index v = (r0 * shape_.tile[1] + r1) * row_vectors + box.begin[2] / lanes;
        for (Index column = box.begin[2]; column < box.end[2]; v = half) {
          const Index length = std::min(box.end[2] - column, (v < half ? half - v : half) * lanes);
          visit(r0, r1, column, length, v < half ? &tile[v].re : &tile[v - half].im);
          column += length;
        }
      }
    }
  }

  void gather(const TileSource<T>& source, Z* tile, const Box& box) const {
    FiniteCheck<T> unused;
    for_each_row(tile, box, [&](Index r0, Index r1, Index column, Index length, Vector<T>* to) {
      source.template read_row<2>(r0, r1, column, length / kLanes<T>, to, unused);
    });
  }

  FiniteCheck<T> scatter(Z* tile, const TileTarget<T>& target, const Box& box) const {
    FiniteCheck<T> check;
    for_each_row(tile, box, [&](Index r0, Index r1, Index column, Index length, Vector<T>* from) {
      write_row<2>(from, length, target.row(r0, r1) + column, check);
    });
    return check;
  }

  Correlation shape_;
  const T* taps_;
  Fft<T> fft_;
  Buffer<Z> spectra_;
};

}  // namespace pyinverse::PYINVERSE_ISA

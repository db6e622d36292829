// Correlation of one tile by FFT (overlap-save).
#pragma once

#include "cpu/fft.hpp"
#include "cpu/tile.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class FftMethod {
  using Z = typename Fft<T>::Z;
  // Beyond this, spectra are computed as they are needed.
  static constexpr Index kSpectraBytes = Index{24} << 20;

 public:
  FftMethod(const Correlation& shape, const T* taps, Index filters)
      : shape_(shape), taps_(taps), fft_(shape.tile) {
    if (filters > 1 && filters * tile_bytes() > kSpectraBytes) return;
    spectra_ = Buffer<Z>(filters * fft_.vectors());
    for (Index f = 0; f < filters; ++f) make_spectrum(f, &spectra_[f * fft_.vectors()]);
  }

  double tile_nanoseconds() const { return 12.0 * fft_.vectors(); }
  Index worker_bytes() const { return tile_bytes() * (spectra_.data() ? 1 : 2); }

  class Worker {
   public:
    explicit Worker(const FftMethod& method)
        : method_(method), scratch_(method.worker_bytes() / sizeof(Z)) {}

    void run(Index filter, const TileSource<T>& source, const TileTarget<T>& target,
             Prefetcher& prefetcher, FiniteCheck<T>& check) {
      check.merge(method_.gather(source, scratch_.data()));
      method_.fft_.correlate(scratch_.data(), spectrum(filter), prefetcher);
      check.merge(method_.scatter(scratch_.data(), target));
    }

   private:
    const Z* spectrum(Index filter) {
      const Index vectors = method_.fft_.vectors();
      if (method_.spectra_.data()) return &method_.spectra_[filter * vectors];
      if (filter != filter_) method_.make_spectrum(filter_ = filter, &scratch_[vectors]);
      return &scratch_[vectors];
    }

    const FftMethod& method_;
    Buffer<Z> scratch_;
    Index filter_ = -1;
  };

 private:
  Index tile_bytes() const { return fft_.vectors() * Index{sizeof(Z)}; }

  void make_spectrum(Index filter, Z* to) const {
    const Index count = volume(shape_.taps);
    const T* taps = taps_ + filter * count;
    gather({taps, shape_.taps, {}, Boundary::zero, taps, taps + count}, to);
    fft_.to_spectrum(to);
  }

  // Calls visit(r0, r1, column, length, first vector) for the rows within `size`. The tile's first
  // half lies in the real parts and its second in the imaginary ones; a lone row is cut in two.
  template <class Visit>
  PYINVERSE_INLINE void for_each_row(Z* tile, const Extent& size, Visit visit) const {
    const Index half = fft_.vectors(), row_vectors = shape_.tile[2] / kLanes<T>;
    const bool lone = row_vectors > half;
    const Index length = lone ? shape_.tile[2] / 2 : shape_.tile[2];
    for (Index r0 = 0; r0 < size[0]; ++r0) {
      for (Index r1 = 0; r1 < size[1]; ++r1) {
        Index v = (r0 * shape_.tile[1] + r1) * row_vectors;
        for (Index column = 0; column < size[2]; column += length, v += half) {
          visit(r0, r1, column, std::min(length, size[2] - column),
                v < half ? &tile[v].re : &tile[v - half].im);
        }
      }
    }
  }

  FiniteCheck<T> gather(const TileSource<T>& source, Z* tile) const {
    FiniteCheck<T> check;
    for_each_row(tile, shape_.tile,
                 [&](Index r0, Index r1, Index column, Index length, Vector<T>* to) {
                   source.template read_row<2>(r0, r1, column, length / kLanes<T>, to, check);
                 });
    return check;
  }

  FiniteCheck<T> scatter(Z* tile, const TileTarget<T>& target) const {
    FiniteCheck<T> check;
    for_each_row(tile, target.size,
                 [&](Index r0, Index r1, Index column, Index length, const Vector<T>* from) {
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

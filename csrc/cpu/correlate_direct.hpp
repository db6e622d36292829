// Correlation of one tile by its defining sum.
#pragma once

#include <vector>

#include "cpu/prefetch.hpp"
#include "cpu/tile.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class DirectMethod {
  static constexpr Index lanes = kLanes<T>;
  // Sums, one chain of taps and a loaded vector together fit in the vector registers.
  static constexpr bool kHasMoreRegisters = VECTOR_BYTES == 64;
  static constexpr int kSums = kHasMoreRegisters ? 16 : 10;
  static constexpr int kChainDown = 5, kChainAlong = kHasMoreRegisters ? 6 : 4;

  // A block of sums runs along a row, or down a column of vectors. Taps that lie as far apart as
  // its sums do read the same vectors, so one load serves a whole chain of them.
  struct Chain {
    Index tap, offset;
  };

 public:
  DirectMethod(const Correlation& shape, const T* taps, Index filters)
      : shape_(shape),
        taps_(taps),
        row_stride_((ceil_div(shape.step[2], lanes) + ceil_div(shape.taps[2] - 1, lanes)) * lanes),
        plane_stride_(row_stride_ * shape.tile[1]),
        down_(shape.step[1] >= 4 &&
              (shape.taps[1] > ceil_div(shape.taps[2], lanes) || shape.step[2] < 4 * lanes)) {
    std::vector<char> used(volume(shape.taps));
    for (Index f = 0; f < filters; ++f) {
      for (std::size_t k = 0; k < used.size(); ++k) used[k] |= taps[f * used.size() + k] != 0;
    }
    for (Index k0 = 0, tap = 0; k0 < shape.taps[0]; ++k0) {
      for (Index k1 = 0; k1 < shape.taps[1]; ++k1) {
        for (Index k2 = 0; k2 < shape.taps[2]; ++k2, ++tap) {
          const Index room = down_ ? shape.taps[1] - k1 : ceil_div(shape.taps[2] - k2, lanes);
          add_chain(used, {tap, k0 * plane_stride_ + k1 * row_stride_ + k2}, room);
        }
      }
    }
  }

  static constexpr bool kHasLinePrefetcher = false;
  bool can_share_tile() const { return false; }
  double tile_nanoseconds() const {
    return 20 + 0.2 * double(used_taps_ + 4) * double(volume(shape_.step)) / lanes;
  }
  Index worker_bytes() const { return shape_.tile[0] * plane_stride_ * Index{sizeof(T)}; }

  class Worker {
   public:
    Worker(const DirectMethod& method, const Threads*)
        : method_(method), scratch_(method.worker_bytes() / sizeof(T)) {}

    void run(Index filter, const TileSource<T>& source, const TileTarget<T>& target,
             Prefetcher& prefetcher, FiniteCheck<T>& check) {
      check.merge(method_.gather(source, target.size, scratch_.data()));
      method_.sum_tile(scratch_.data(), method_.taps_ + filter * volume(method_.shape_.taps),
                       target, prefetcher, check);
    }

   private:
    const DirectMethod& method_;
    Buffer<T> scratch_;
  };

 private:
  // Zero taps are left out: echoes and motion blurs are mostly zeros.
  void add_chain(std::vector<char>& used, const Chain& chain, Index room) {
    int length = 0;
    for (Index tap = chain.tap;
         length < std::min<Index>(down_ ? kChainDown : kChainAlong, room) && used[tap]; ++length) {
      used[tap] = false;
      tap += down_ ? shape_.taps[2] : lanes;
    }
    if (length) chains_[length - 1].push_back(chain);
    used_taps_ += length;
  }

  FiniteCheck<T> gather(const TileSource<T>& source, const Extent& outputs, T* tile) const {
    FiniteCheck<T> check;
    const Index count = ceil_div(outputs[2], lanes) + ceil_div(shape_.taps[2] - 1, lanes);
    for (Index r0 = 0; r0 < outputs[0] + shape_.taps[0] - 1; ++r0) {
      for (Index r1 = 0; r1 < outputs[1] + shape_.taps[1] - 1; ++r1) {
        auto* to = reinterpret_cast<Vector<T>*>(tile + r0 * plane_stride_ + r1 * row_stride_);
        source.template read_row<1>(r0, r1, 0, count, to, check);
      }
    }
    return check;
  }

  struct Pass {
    const T* taps;
    Index out_stride;
    Prefetcher& prefetcher;
    FiniteCheck<T>& check;
  };

  // Blocks are of nearly equal size: a small last one would stall on latency.
  void sum_tile(const T* tile, const T* taps, const TileTarget<T>& target, Prefetcher& prefetcher,
                FiniteCheck<T>& check) const {
    static constexpr auto along = block_functions<false>(std::make_index_sequence<kSums>{});
    static constexpr auto down = block_functions<true>(std::make_index_sequence<kSums>{});
    const Pass pass{taps, target.row_stride, prefetcher, check};
    const std::uint32_t sums = down_ ? target.size[1] : ceil_div(target.size[2], lanes);
    const std::uint32_t blocks = ceil_div(sums, kSums);
    const Index size = sums / blocks, in_larger = sums % blocks * (size + 1);
    for (Index r0 = 0; r0 < target.size[0]; ++r0) {
      for (Index r1 = 0; r1 < target.size[1];) {
        const T* from = tile + r0 * plane_stride_ + r1 * row_stride_;
        T* to = target.row(r0, r1);
        if (down_) {
          const Index rows = size + (r1 < in_larger);
          (this->*down[rows - 1])(from, to, target.size[2], pass);
          r1 += rows;
        } else {
          const Index split = in_larger * lanes;
          if (split) (this->*along[size])(from, to, split, pass);
          (this->*along[size - 1])(from + split, to + split, target.size[2] - split, pass);
          ++r1;
        }
      }
    }
  }

  template <bool down, std::size_t... i>
  static constexpr auto block_functions(std::index_sequence<i...>) {
    return std::array{&DirectMethod::template sum_blocks<down, i + 1>...};
  }

  // Writes `count` outputs of one row, or of `size` rows if `down`.
  template <bool down, int size>
  void sum_blocks(const T* from, T* to, Index count, const Pass& pass) const {
    constexpr Index width = down ? lanes : size * lanes;
    const Index out_stride = down ? pass.out_stride : lanes;
    for (; count > 0; count -= width, from += width, to += width) {
      Vector<T> sums[size];
      PYINVERSE_UNROLL
      for (int j = 0; j < size; ++j) sums[j] = Vector<T>{};
      pass.prefetcher.template advance<ceil_div(size * VECTOR_BYTES, kCacheLine) * kCacheLine>();
      add_chains<down, size, down ? kChainDown : kChainAlong>(from, pass.taps, sums);
      FiniteCheck<T> check;
      PYINVERSE_UNROLL
      for (int j = 0; j < size; ++j) check.see(sums[j]);
      pass.check.merge(check);
      PYINVERSE_UNROLL
      for (int j = 0; j < size; ++j) {
        if (__builtin_expect(count >= width || (!down && j < size - 1), true)) {
          store(to + j * out_stride, sums[j]);
        } else {
          store_first(to + j * out_stride, sums[j], count - (width - lanes));
        }
      }
    }
  }

  template <bool down, int size, int length>
  PYINVERSE_INLINE void add_chains(const T* from, const T* taps, Vector<T>* sums) const {
    const Index stride = down ? row_stride_ : lanes, tap_stride = down ? shape_.taps[2] : lanes;
    for (const Chain& chain : chains_[length - 1]) {
      Vector<T> weights[length];
      PYINVERSE_UNROLL
      for (int q = 0; q < length; ++q) weights[q] = broadcast(taps[chain.tap + q * tap_stride]);
      const T* next = from + chain.offset;
      PYINVERSE_UNROLL
      for (int v = 0; v < size + length - 1; ++v, next += stride) {
        if constexpr (down) asm("" : "+r"(next));  // One moving pointer, not one for each row.
        Vector<T> x = load(next);
        if constexpr (length > 1) keep_in_register(x);
        PYINVERSE_UNROLL
        for (int q = 0; q < length; ++q) {
          if (v - q >= 0 && v - q < size) sums[v - q] += weights[q] * x;
        }
      }
    }
    if constexpr (length > 1) add_chains<down, size, length - 1>(from, taps, sums);
  }

  Correlation shape_;
  const T* taps_;
  Index row_stride_, plane_stride_;
  bool down_;
  Index used_taps_ = 0;
  std::vector<Chain> chains_[std::max(kChainDown, kChainAlong)];
};

}  // namespace pyinverse::PYINVERSE_ISA

// Correlation of one tile by its defining sum.
#pragma once

#include <vector>

#include "cpu/prefetch.hpp"
#include "cpu/tile.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class DirectMethod {
  static constexpr Index lanes = kLanes<T>;
  // Sums, one chain of taps and a loaded vector together fill sixteen registers.
  static constexpr int kSums = 10, kChain = 4;

  // Taps that lie a whole vector apart read the same vectors, so one load serves them all.
  struct Chain {
    Index tap, offset;
  };

 public:
  DirectMethod(const Correlation& shape, const T* taps, Index filters)
      : shape_(shape),
        taps_(taps),
        row_stride_((ceil_div(shape.step[2], lanes) + ceil_div(shape.taps[2] - 1, lanes)) * lanes),
        plane_stride_(row_stride_ * shape.tile[1]) {
    std::vector<char> used(volume(shape.taps));
    for (Index f = 0; f < filters; ++f) {
      for (std::size_t k = 0; k < used.size(); ++k) used[k] |= taps[f * used.size() + k] != 0;
    }
    for (Index k0 = 0, tap = 0; k0 < shape.taps[0]; ++k0) {
      for (Index k1 = 0; k1 < shape.taps[1]; ++k1, tap += shape.taps[2]) {
        add_chains(used, {tap, k0 * plane_stride_ + k1 * row_stride_});
      }
    }
  }

  double tile_nanoseconds() const {
    return 20 + 0.2 * double(used_taps_ + 4) * double(volume(shape_.step)) / lanes;
  }
  Index worker_bytes() const { return shape_.tile[0] * plane_stride_ * Index{sizeof(T)}; }

  class Worker {
   public:
    explicit Worker(const DirectMethod& method)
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
  void add_chains(std::vector<char>& used, const Chain& row) {
    for (Index k = 0; k < shape_.taps[2]; ++k) {
      int length = 0;
      for (Index next = k; length < kChain && next < shape_.taps[2] && used[row.tap + next];
           next += lanes, ++length) {
        used[row.tap + next] = false;
      }
      if (length) chains_[length - 1].push_back({row.tap + k, row.offset + k});
      used_taps_ += length;
    }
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

  // Cuts each row into blocks of nearly equal width: a narrow last block would stall on latency.
  void sum_tile(const T* tile, const T* taps, const TileTarget<T>& target, Prefetcher& prefetcher,
                FiniteCheck<T>& check) const {
    static constexpr auto by_width = block_functions(std::make_index_sequence<kSums>{});
    const std::uint32_t vectors = ceil_div(target.size[2], lanes);
    const std::uint32_t blocks = ceil_div(vectors, kSums);
    const Index width = vectors / blocks, wider = vectors % blocks;
    const Index split = wider * (width + 1) * lanes;
    for (Index r0 = 0; r0 < target.size[0]; ++r0) {
      for (Index r1 = 0; r1 < target.size[1]; ++r1) {
        const T* from = tile + r0 * plane_stride_ + r1 * row_stride_;
        T* to = target.row(r0, r1);
        if (wider) (this->*by_width[width])(from, taps, to, split, prefetcher, check);
        (this->*by_width[width - 1])(from + split, taps, to + split, target.size[2] - split,
                                     prefetcher, check);
      }
    }
  }

  template <std::size_t... i>
  static constexpr auto block_functions(std::index_sequence<i...>) {
    return std::array{&DirectMethod::template sum_blocks<i + 1>...};
  }

  // Writes `count` outputs, `width` vectors at a time. Only the very last vector may be partial.
  template <int width>
  void sum_blocks(const T* from, const T* taps, T* to, Index count, Prefetcher& prefetcher,
                  FiniteCheck<T>& check) const {
    for (; count > 0; count -= width * lanes, from += width * lanes, to += width * lanes) {
      Vector<T> sums[width];
      PYINVERSE_UNROLL
      for (int j = 0; j < width; ++j) sums[j] = Vector<T>{};
      prefetcher.input.advance<ceil_div(width * VECTOR_BYTES, kCacheLine) * kCacheLine>();
      add_chains_of<width, kChain>(from, taps, sums);
      PYINVERSE_UNROLL
      for (int j = 0; j < width - 1; ++j) store(to + j * lanes, sums[j]);
      const Index last = (width - 1) * lanes;
      if (count >= width * lanes) {
        store(to + last, sums[width - 1]);
      } else {
        store_first(to + last, sums[width - 1], count - last);
      }
      FiniteCheck<T> block_check;
      PYINVERSE_UNROLL
      for (int j = 0; j < width; ++j) block_check.see(sums[j]);
      check.merge(block_check);
    }
  }

  template <int width, int length>
  PYINVERSE_INLINE void add_chains_of(const T* from, const T* taps, Vector<T>* sums) const {
    for (const Chain& chain : chains_[length - 1]) {
      Vector<T> weights[length];
      PYINVERSE_UNROLL
      for (int q = 0; q < length; ++q) weights[q] = broadcast(taps[chain.tap + q * lanes]);
      PYINVERSE_UNROLL
      for (int v = 0; v < width + length - 1; ++v) {
        Vector<T> x = load(from + chain.offset + v * lanes);
        if constexpr (length > 1) keep_in_register(x);
        PYINVERSE_UNROLL
        for (int q = 0; q < length; ++q) {
          if (v - q >= 0 && v - q < width) sums[v - q] += weights[q] * x;
        }
      }
    }
    if constexpr (length > 1) add_chains_of<width, length - 1>(from, taps, sums);
  }

  Correlation shape_;
  const T* taps_;
  Index row_stride_, plane_stride_, used_taps_ = 0;
  std::vector<Chain> chains_[kChain];
};

}  // namespace pyinverse::PYINVERSE_ISA

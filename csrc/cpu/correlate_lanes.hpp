// Correlation of short signals, each in a lane of its own. No arithmetic crosses lanes, so a
// signal's result does not depend on its neighbours.
#pragma once

#include <atomic>
#include <vector>

#include "cpu/fft.hpp"

namespace pyinverse::PYINVERSE_ISA {

// Outputs come this many at a time: enough sums to hide their latency, and whole transposes.
template <class T>
constexpr int kLaneBlock = std::max(8, kLanes<T>);

// The defining sum.
template <class T>
class LaneSums {
  using V = Vector<T>;
  static constexpr int block = kLaneBlock<T>;

 public:
  static constexpr Index kGroupsAhead = 1;

  LaneSums(const Correlation& shape, const T* taps) : shape_(shape), taps_(taps) {}

  double tile_nanoseconds() const { return 0.2 * shape_.taps[2] * shape_.out[2]; }
  Index vectors() const { return shape_.taps[2] - 1 + std::max<Index>(shape_.out[2], block); }
  Index place(Index i) const { return i; }
  void prepare(V*, LinePrefetcher&) const {}

  PYINVERSE_INLINE void outputs(const V* tile, Index first, V* sums,
                                LinePrefetcher& prefetcher) const {
    prefetcher.check();
    prefetcher.advance<block * VECTOR_BYTES>();
    Index begin = 0, end = shape_.taps[2];
    if (shape_.boundary == Boundary::zero) {  // Taps that meet only zeros are left out.
      begin = std::max(begin, 1 - block - first - shape_.offset[2]);
      end = std::min(end, shape_.in[2] - first - shape_.offset[2]);
    }
    PYINVERSE_UNROLL
    for (int j = 0; j < block; ++j) sums[j] = V{};
    const V* from = tile + first + std::min(begin, shape_.taps[2]);
    for (Index k = begin; k < end; ++k, ++from) {
      asm("" : "+r"(from));  // Or the compiler shifts the samples from register to register.
      const V weight = broadcast(taps_[k]);
      PYINVERSE_UNROLL
      for (int j = 0; j < block; ++j) sums[j] += weight * from[j];
    }
  }

 private:
  Correlation shape_;
  const T* taps_;
};

// The folded transform of common/fft_tables.hpp, which here needs no shuffles.
template <class T>
class LaneFft {
  using V = Vector<T>;
  using Z = ComplexVector<T>;

 public:
  static constexpr Index kGroupsAhead = 0;  // The transforms give the lines time to arrive.

  LaneFft(const Correlation& shape, const T* taps)
      : tables_(shape.tile[2], kLanes<T>), weights_(tables_.moduli.size() * diagonals()) {
    const Buffer<Z> tile(tables_.vectors);
    auto* samples = reinterpret_cast<V*>(tile.data());
    for (Index i = 0; i < vectors(); ++i) {
      samples[place(i)] = broadcast(i < shape.taps[2] ? taps[i] : T(0));
    }
    NoPrefetcher nothing;
    walk_levels<false>(tables_, 0, 0, 1, tile.data(), nothing, [](Index, Index, Z*) {});
    for (std::size_t leaf = 0; leaf < tables_.moduli.size(); ++leaf) {
      fill_weights(leaf, &tile[leaf * tables_.leaf]);
    }
  }

  double tile_nanoseconds() const { return 8.0 * tables_.vectors; }
  Index vectors() const { return 2 * tables_.vectors; }
  PYINVERSE_INLINE Index place(Index i) const {
    return i < tables_.vectors ? 2 * i : 2 * (i - tables_.vectors) + 1;
  }

  void prepare(V* tile, LinePrefetcher& prefetcher) const {
    const auto leaves = [&](Index first, Index count, Z* z) {
      if (tables_.leaf == 2) multiply<2>(first, count, z, prefetcher);
      if (tables_.leaf == 3) multiply<3>(first, count, z, prefetcher);
      if (tables_.leaf == 4) multiply<4>(first, count, z, prefetcher);
    };
    walk_levels<true>(tables_, 0, 0, 1, reinterpret_cast<Z*>(tile), prefetcher, leaves);
  }

  PYINVERSE_INLINE void outputs(const V* tile, Index first, V* values, LinePrefetcher&) const {
    const bool is_in_one_half = place(first + kLaneBlock<T> - 1) % 2 == place(first) % 2 &&
                                first + kLaneBlock<T> <= vectors();
    const V* from = tile + place(first);
    if (is_in_one_half) {
      PYINVERSE_UNROLL
      for (int j = 0; j < kLaneBlock<T>; ++j) values[j] = from[2 * j];
    } else {
      PYINVERSE_UNROLL
      for (int j = 0; j < kLaneBlock<T>; ++j)
        values[j] = tile[place(std::min(first + j, vectors() - 1))];
    }
  }

 private:
  Index diagonals() const { return 2 * tables_.leaf - 1; }

  // A product with the taps modulo x^leaf - c is a Toeplitz matrix, and correlation is its adjoint.
  // The scale undoes the round trip's.
  void fill_weights(Index leaf, const Z* taps) {
    const double scale = 1.0 / tables_.moduli.size();
    for (Index d = 0; d < diagonals(); ++d) {
      const Z& tap = taps[(d + 1) % tables_.leaf];
      std::complex<double> entry(tap.re[0], tap.im[0]);
      if (d + 1 < tables_.leaf) entry *= tables_.moduli[leaf];
      weights_[leaf * diagonals() + d] = {T(scale * entry.real()), T(-scale * entry.imag())};
    }
  }

  template <int size>
  __attribute__((noinline)) void multiply(Index first, Index count, Z* z,
                                          LinePrefetcher& shared) const {
    shared.check();
    LinePrefetcher prefetcher = shared;  // In registers.
    const Complex<T>* weights = &weights_[first * (2 * size - 1)];
    for (Index leaf = 0; leaf < count; ++leaf, z += size, weights += 2 * size - 1) {
      prefetcher.advance<2 * kCacheLine>();
      Z sums[size] = {}, values[size];
      PYINVERSE_UNROLL
      for (int j = 0; j < size; ++j) values[j] = loaded(z[j]);
      PYINVERSE_UNROLL
      for (int d = 0; d < 2 * size - 1; ++d) {
        const V re = broadcast(weights[d].re), im = broadcast(weights[d].im);
        PYINVERSE_UNROLL
        for (int i = 0; i < size; ++i) {
          const int j = i + d - (size - 1);
          if (j < 0 || j >= size) continue;
          sums[i].re = sums[i].re + re * values[j].re - im * values[j].im;
          sums[i].im = sums[i].im + re * values[j].im + im * values[j].re;
        }
      }
      PYINVERSE_UNROLL
      for (int i = 0; i < size; ++i) z[i].re = sums[i].re, z[i].im = sums[i].im;
    }
    shared = prefetcher;
  }

  LaneTables<T> tables_;
  Buffer<Complex<T>> weights_;  // (leaves, diagonals)
};

// A Method has tile_nanoseconds(), the vectors() of its tile, and the place() among those of each
// sample. After prepare(), it gives the outputs() a block at a time. Their lines are prefetched
// kGroupsAhead groups of signals early.
template <class T, class Method>
class LaneCorrelator final : public Correlator<T> {
  using V = Vector<T>;
  static constexpr Index lanes = kLanes<T>, block = kLaneBlock<T>;

 public:
  LaneCorrelator(const Correlation& shape, const T* taps)
      : n_(shape.in[2]), m_(shape.out[2]), method_(shape, taps) {
    // Samples outside the tile wait behind it, since the boundary may call for them.
    for (Index i = 0; i < std::max(n_, lanes); ++i) {
      const Index at = i - shape.offset[2];
      const bool is_inside = i < n_ && at >= 0 && at < shape.tile[2];
      inputs_.push_back(is_inside ? method_.place(at) : method_.vectors() + i);
    }
    for (Index at = 0; at < method_.vectors(); ++at) {
      const Index position = at + shape.offset[2],
                  i = at < shape.tile[2] ? source_index(position, n_, shape.boundary) : -1;
      if (i < 0) {
        zeros_.push_back(method_.place(at));
      } else if (i != position) {
        copies_.push_back({method_.place(at), inputs_[i]});
      }
    }
  }

  bool apply(const T* x, T* out, Index batch, const std::int64_t*,
             const Threads& threads) const override {
    std::atomic<bool> finite{true};
    const Index vectors = method_.vectors() + inputs_.size();
    const JobSize size{ceil_div(batch, lanes), method_.tile_nanoseconds() + n_ + m_,
                       vectors * VECTOR_BYTES};
    parallel_for(threads, size, [&](Ranges& ranges) {
      const Buffer<V> tile(vectors);
      FiniteCheck<T> check;
      for (Index item, end; ranges.next(item, end);) {
        for (Index first = item * lanes; item < end; ++item, first += lanes) {
          const Index rows = std::min(lanes, batch - first);
          LinePrefetcher prefetcher{rows_at(x, n_, first + lanes, batch),
                                    rows_at(out, m_, first + Method::kGroupsAhead * lanes, batch)};
          const auto run = rows == lanes ? &LaneCorrelator::run<true> : &LaneCorrelator::run<false>;
          check.merge(
              (this->*run)(x + first * n_, out + first * m_, rows, tile.data(), prefetcher));
        }
      }
      if (!check.all_finite()) finite = false;
    });
    return finite;
  }

 private:
  struct Copy {
    Index to, from;
  };

  PYINVERSE_INLINE static PrefetchRun rows_at(const T* rows, Index length, Index first,
                                              Index batch) {
    if (first + lanes > batch) return {};
    return {rows + first * length, length * VECTOR_BYTES};
  }

  // Unless the group of `rows` is whole, the lanes past them repeat the last.
  template <bool is_whole>
  FiniteCheck<T> run(const T* x, T* out, Index rows, V* tile, LinePrefetcher& prefetcher) const {
    gather<is_whole>(x, rows, tile);
    method_.prepare(tile, prefetcher);
    return scatter<is_whole>(tile, out, rows, prefetcher);
  }

  template <bool is_whole>
  void gather(const T* x, Index rows, V* tile) const {
    T padded[lanes * lanes];  // A row shorter than a vector is read past its end.
    if (n_ < lanes) {
      std::fill(std::copy_n(x, rows * n_, padded), padded + lanes * lanes, T(0));
      x = padded;
    }
    const Index n = n_, count = inputs_.size(), *places = inputs_.data();
    for (Index i = 0; i < count; i += lanes) {
      i = std::min(i, count - lanes);
      V values[lanes];
      const T* from = x + i;
      PYINVERSE_UNROLL
      for (Index lane = 0; lane < lanes; ++lane) {
        values[lane] = load(from);
        keep_in_register(values[lane]);
        from = opaque(is_whole || lane + 1 < rows ? from + n : from);
      }
      transpose<T>(values);
      PYINVERSE_UNROLL
      for (int j = 0; j < lanes; ++j) tile[places[i + j]] = values[j];
    }
    for (const Index place : zeros_) tile[place] = V{};
    for (const Copy& copy : copies_) tile[copy.to] = tile[copy.from];
  }

  // No tap is skipped for being zero, so a NaN or an infinity among the inputs reaches an output.
  template <bool is_whole>
  FiniteCheck<T> scatter(const V* tile, T* out, Index rows, LinePrefetcher& prefetcher) const {
    T padded[lanes * block];  // For rows shorter than a block.
    const Index count = std::max(m_, block);
    T* const to = m_ < block ? padded : out;
    V zeros{};  // They turn to NaN on meeting a number that is not finite.
    for (Index i = 0; i < count; i += block) {
      i = std::min(i, count - block);
      V values[block], own{};
      method_.outputs(tile, i, values, prefetcher);
      PYINVERSE_UNROLL
      for (int j = 0; j < block; ++j) own *= values[j];
      zeros += own;
      PYINVERSE_UNROLL
      for (int start = 0; start < block; start += lanes) {
        transpose<T>(values + start);
        T* row = to + i + start;
        PYINVERSE_UNROLL
        for (Index lane = 0; lane < lanes; ++lane, row = opaque(row + count)) {
          if (is_whole || lane < rows) store(row, values[start + lane]);
        }
      }
    }
    FiniteCheck<T> check;
    if (m_ >= block) check.see(zeros);
    for (Index row = 0; m_ < block && row < rows; ++row) {
      for (Index i = 0; i < m_; ++i)
        check.see(broadcast(out[row * m_ + i] = padded[row * block + i]));
    }
    return check;
  }

  Index n_, m_;
  Method method_;
  std::vector<Index> inputs_, zeros_;  // Places in the tile.
  std::vector<Copy> copies_;
};

}  // namespace pyinverse::PYINVERSE_ISA

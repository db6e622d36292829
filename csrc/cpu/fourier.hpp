// Real transforms and filters on a periodic grid. common/fourier_tables.hpp explains the stages.
//
// A filter's gains meet each strip between its forward and its inverse transform, while it is in
// the cache.
#pragma once

#include "cpu/fourier_lines.hpp"
#include "cpu/kernels.hpp"
#include "cpu/scratch.hpp"

namespace pyinverse::PYINVERSE_ISA {

// Moves the lanes of one slot of a strip from and to a spectrum in SciPy's order.
template <class T>
class StripAccess {
  using V = Vector<T>;
  using Z = ComplexVector<T>;
  static constexpr int lanes = kLanes<T>;

 public:
  StripAccess(const FourierTables<T>& tables, Index strip)
      : first_frequencies_(tables.first_frequencies.data()),
        frequencies_(tables.frequencies),
        size_(tables.grid[2]),
        first_mirrored_(tables.is_folded ? size_ / 2 : frequencies_),
        shift_(strip * lanes),
        count_(std::min<Index>(lanes, tables.line_length / 2 + 1 - shift_)) {}

  PYINVERSE_INLINE void prefetch(const Spectrum<T>& spectrum, Index signal, Index slot) const {
    const Index first = first_frequencies_[slot];
    const Index at = first < first_mirrored_ ? first + shift_ + lanes - 1
                                             : std::max<Index>(size_ - first - shift_ - lanes, 0);
    const Index inside = signal * spectrum.signal_stride + std::min(at, frequencies_ - 1);
    const T* const last = spectrum.data + (inside << spectrum.is_complex);
    __builtin_prefetch(last, 0, 2);
    if (spectrum.is_complex) __builtin_prefetch(last - lanes, 0, 2);
  }

  // Lanes past the last frequency are of no account.
  PYINVERSE_INLINE Z read(const Spectrum<T>& spectrum, Index signal, Index slot) const {
    const Index first = first_frequencies_[slot];
    const bool is_mirrored = first >= first_mirrored_;
    const Index at = is_mirrored ? size_ - first - shift_ - (lanes - 1) : first + shift_;
    const T* const own = spectrum.data + (signal * spectrum.signal_stride << spectrum.is_complex);
    Z z;
    if (at < 0 || at + lanes > frequencies_) {
      z = read_by_lane(own, spectrum.is_complex, at);
    } else if (spectrum.is_complex) {
      const V low = load(own + 2 * at), high = load(own + 2 * at + lanes);
      z = {rearranged<EveryOtherRun<1, 0>>(low, high), rearranged<EveryOtherRun<1, 1>>(low, high)};
    } else {
      z = {load(own + at), V{}};
    }
    return is_mirrored ? mirrored(z) : z;
  }

  PYINVERSE_INLINE void write(const Z& z, const Spectrum<T>& spectrum, Index signal,
                              Index slot) const {
    const Index first = first_frequencies_[slot];
    const bool is_mirrored = first >= first_mirrored_;
    const Index at = is_mirrored ? size_ - first - shift_ : first + shift_;
    T* const to = spectrum.data + 2 * (signal * spectrum.signal_stride + at);
    if (count_ < lanes) {
      const Index way = is_mirrored ? -1 : 1;
      for (Index lane = 0; lane < count_; ++lane) {
        to[2 * way * lane] = z.re[lane];
        to[2 * way * lane + 1] = way * z.im[lane];
      }
      return;
    }
    const Z rising = is_mirrored ? mirrored(z) : z;
    T* const lowest = is_mirrored ? to - 2 * (lanes - 1) : to;
    store(lowest, interleave<T, lanes, 1, 0>(rising.re, rising.im));
    store(lowest + lanes, interleave<T, lanes, 1, 1>(rising.re, rising.im));
  }

 private:
  template <class Pattern>
  PYINVERSE_INLINE static V rearranged(V a, V b) {
    return shuffle<T, Pattern>(a, b, std::make_integer_sequence<int, lanes>{});
  }

  PYINVERSE_INLINE static Z mirrored(const Z& z) { return {reversed<T>(z.re), -reversed<T>(z.im)}; }

  __attribute__((noinline)) Z read_by_lane(const T* own, bool is_complex, Index at) const {
    Z z{};
    for (Index lane = std::max<Index>(0, -at); lane < lanes && at + lane < frequencies_; ++lane) {
      z.re[lane] = own[(at + lane) << is_complex];
      if (is_complex) z.im[lane] = own[2 * (at + lane) + 1];
    }
    return z;
  }

  const Index* first_frequencies_;
  Index frequencies_, size_, first_mirrored_, shift_, count_;
};

template <class T>
class GridFourier final : public Fourier<T> {
  using Z = ComplexVector<T>;
  static constexpr int lanes = kLanes<T>;
  static constexpr double kVectorNanoseconds = 8;  // For one stage, one way.
  static constexpr Index kPrefetchedSlots = 12;
  static constexpr Index kCachedBytes = 2 << 20;
  static constexpr Index kLargestPrefetchedStrip = 300 << 10;  // Two must fit the cache.
  static constexpr Index kLargestOwnBytes = 4 << 20;           // Threads share a larger unit.

 public:
  explicit GridFourier(const Extent& grid)
      : tables_(grid, lanes),
        unit_signals_(tables_.lines == 1 ? lanes : 1),
        groups_(ceil_div(tables_.lines * unit_signals_, lanes)),
        pitch_(groups_ * lanes + 1),  // An odd one spreads the strips over the cache's sets.
        channel_size_(pitch_ * tables_.strips) {}

  void run(const Filtering<T>& job, const Threads& threads) const override {
    const Index units = ceil_div(job.signals, unit_signals_);
    const Index size = channel_size_ * std::max(job.input_count, job.output_count);
    const Index bytes = size * sizeof(Z);
    const bool within =
        bytes > kLargestOwnBytes || (units < 4 * threads.workers && units % threads.workers != 0);
    const Threads alone{1, [] { return false; }};
    const double nanoseconds =
        2 * kVectorNanoseconds * channel_size_ * (job.input_count + job.output_count);
    const Threads outer{within ? 1 : threads.workers, threads.interrupted};
    const Uncached uncached = bytes > kCachedBytes               ? Uncached::strips_too
                              : units * bytes > 4 * kCachedBytes ? Uncached::signals
                                                                 : Uncached::nothing;
    parallel_for(outer, {units, nanoseconds, bytes}, [&](Ranges& ranges) {
      const Scratch scratch(bytes);
      for (Index unit, end; ranges.next(unit, end);) {
        for (; unit < end; ++unit) {
          const Index first = unit * unit_signals_;
          const Unit own{job, first, std::min(unit_signals_, job.signals - first), scratch.as<Z>(),
                         uncached};
          run_unit(own, within ? threads : alone);
        }
      }
    });
  }

 private:
  // Signals that go through the stages together: one, or a short one for each lane.
  struct Unit {
    const Filtering<T>& job;
    Index first_signal, signals;
    Z* strips;  // (channels, strips, pitch)
    Uncached uncached;
  };

  void run_unit(const Unit& unit, const Threads& threads) const {
    const Filtering<T>& job = unit.job;
    line_stage<false>(unit, job.inputs, job.input_count, threads);
    const double nanoseconds = kVectorNanoseconds * pitch_ * (job.input_count + job.output_count);
    parallel_each(threads, tables_.strips, nanoseconds,
                  [&](Index strip) { strip_stage(unit, strip); });
    line_stage<true>(unit, job.outputs, job.output_count, threads);
  }

  template <bool inverse>
  void line_stage(const Unit& unit, const Corner<T>* corners, int channels,
                  const Threads& threads) const {
    const Index line_vectors = tables_.strips * lanes;
    const Index later_signals = unit.job.signals - unit.first_signal - unit.signals;
    const JobSize size{channels * groups_, kVectorNanoseconds * line_vectors, 0};
    parallel_for(threads, size, [&](Ranges& ranges) {
      LineTransformer<T> transformer(tables_, unit.uncached);
      for (Index item, end; ranges.next(item, end);) {
        for (; item < end; ++item) {
          const Index channel = item / groups_, first_line = item % groups_ * lanes;
          const LineGroup<T> group{corners[channel], unit.first_signal, unit.signals, first_line,
                                   later_signals};
          Z* const strips = unit.strips + channel * channel_size_ + first_line;
          if (inverse) {
            transformer.inverse(strips, pitch_, group);
          } else {
            transformer.forward(group, strips, pitch_);
          }
        }
      }
    });
  }

  void strip_stage(const Unit& unit, Index strip) const {
    const int inputs = unit.job.input_count, outputs = unit.job.output_count;
    Z* const z = unit.strips + strip * pitch_;
    for (int channel = 0; channel < inputs && tables_.is_folded; ++channel) {
      twiddle<false>(strip, z + channel * channel_size_);
    }
    const Strip own{unit, StripAccess<T>(tables_, strip), z};
    const Index bytes = pitch_ * sizeof(Z);
    if (unit.uncached == Uncached::strips_too && bytes <= kLargestPrefetchedStrip && inputs) {
      const auto next = [&](int channel) -> PrefetchStream {
        return {z + channel * channel_size_ + pitch_, bytes, 1, 0};
      };
      EagerPrefetcher prefetcher{next(0), inputs > 1 ? next(1) : PrefetchStream{}};
      walk(own, 0, 0, tables_.lines, prefetcher);
    } else {
      NoPrefetcher none;
      walk(own, 0, 0, tables_.lines, none);
    }
    for (int channel = 0; channel < outputs; ++channel) {
      Z* const slots = z + channel * channel_size_;
      if (tables_.is_folded) twiddle<true>(strip, slots);
      std::fill(slots + tables_.lines * unit.signals, slots + pitch_, Z{});
    }
  }

  struct Strip {
    const Unit& unit;
    StripAccess<T> access;
    Z* slots;  // Of the first channel.
  };

  // Transforms, mixes and transforms back block number `block` of level `depth`, of `size` slots.
  template <class Prefetching>
  void walk(const Strip& strip, Index depth, Index block, Index size,
            Prefetching& prefetcher) const {
    const CyclicTables<T>& across = tables_.across;
    const int inputs = strip.unit.job.input_count, outputs = strip.unit.job.output_count;
    const auto z = [&](int channel) {
      return strip.slots + channel * channel_size_ + block * size;
    };
    if (depth >= across.cached_level) {
      for (int i = 0; i < inputs; ++i) cyclic_fft<false>(across, z(i), prefetcher, depth, block);
      mix(strip, block * size, size);
      for (int o = 0; o < outputs; ++o) cyclic_fft<true>(across, z(o), prefetcher, depth, block);
      return;
    }
    const FftLevel<T>& level = across.levels[depth];
    for (int i = 0; i < inputs; ++i) fft_pass<false>(level, block, 1, z(i), 0, prefetcher);
    for (int q = 0; q < level.radix; ++q) {
      walk(strip, depth + 1, block * level.radix + q, level.part, prefetcher);
    }
    for (int o = 0; o < outputs; ++o) fft_pass<true>(level, block, 1, z(o), 0, prefetcher);
  }

  void mix(const Strip& strip, Index first, Index count) const {
    const int inputs = strip.unit.job.input_count, outputs = strip.unit.job.output_count;
    if (outputs == 0) return mix<1, 0>(strip, first, count);
    if (inputs == 0) return mix<0, 1>(strip, first, count);
    if (inputs == 1) {
      return outputs == 1 ? mix<1, 1>(strip, first, count) : mix<1, 2>(strip, first, count);
    }
    return outputs == 1 ? mix<2, 1>(strip, first, count) : mix<2, 2>(strip, first, count);
  }

  template <bool inverse>
  void twiddle(Index strip, Z* z) const {
    const Z* const by_lane = reinterpret_cast<const Z*>(tables_.lane_twiddles.data());
    const T* const by_strip = &tables_.strip_twiddles[2 * strip * tables_.lines];
    for (Index line = 0, lines = tables_.lines; line < lines; ++line) {
      const Z factor =
          by_lane[line] * Z{broadcast(by_strip[2 * line]), broadcast(by_strip[2 * line + 1])};
      const Z product = inverse ? z[line].times_conjugate(factor) : z[line] * factor;
      z[line].re = product.re, z[line].im = product.im;
    }
  }

  template <int inputs, int outputs>
  __attribute__((noinline)) void mix(const Strip& strip, Index first, Index count) const {
    const Unit& unit = strip.unit;
    const StripAccess<T> access = strip.access;
    Z* z = strip.slots + first;
    const auto& gains = unit.job.gains;
    const Index slots = tables_.lines, channel_size = channel_size_;
    for (Index signal = unit.first_signal; signal < unit.first_signal + unit.signals; ++signal) {
      for (Index slot = first; slot < first + count; ++slot, ++z) {
        const Index ahead = std::min(slot + std::max(count, kPrefetchedSlots), slots - 1);
        Z results[kMostChannels] = {};
        if constexpr (inputs == 0 || outputs == 0) access.prefetch(gains[0][0], signal, ahead);
        if constexpr (inputs == 0) results[0] = access.read(gains[0][0], signal, slot);
        if constexpr (outputs == 0) access.write(*z, gains[0][0], signal, slot);
        PYINVERSE_UNROLL
        for (int o = 0; o < outputs; ++o) {
          PYINVERSE_UNROLL
          for (int i = 0; i < inputs; ++i) {
            access.prefetch(gains[o][i], signal, ahead);
            results[o] = results[o] + z[i * channel_size] * access.read(gains[o][i], signal, slot);
          }
        }
        PYINVERSE_UNROLL
        for (int o = 0; o < outputs; ++o) {
          z[o * channel_size].re = results[o].re;
          z[o * channel_size].im = results[o].im;
        }
      }
    }
  }

  const FourierTables<T> tables_;
  const Index unit_signals_;
  const Index groups_;  // Of one line for each lane, in a unit.
  const Index pitch_;
  const Index channel_size_;
};

}  // namespace pyinverse::PYINVERSE_ISA

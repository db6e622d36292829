// The first stage of a real transform, and the last of its inverse: a line to each lane.
#pragma once

#include <algorithm>

#include "common/fourier.hpp"
#include "common/fourier_tables.hpp"
#include "cpu/fft_passes.hpp"

namespace pyinverse::PYINVERSE_ISA {

// The lines of some signals, counted through all of them.
template <class T>
struct LineGroup {
  const Corner<T>& corner;
  Index first_signal, signals;
  Index first_line;
  Index later_signals;  // Of the job, after these.
};

// What lies outside the second-level cache, and so is prefetched.
enum class Uncached { nothing, signals, strips_too };

// One thread's. Strips are `pitch` apart, and `strips` points at the group's place in the first.
template <class T>
class LineTransformer {
  using V = Vector<T>;
  using Z = ComplexVector<T>;
  static constexpr int lanes = kLanes<T>;

 public:
  LineTransformer(const FourierTables<T>& tables, Uncached uncached)
      : tables_(tables), uncached_(uncached), half_(tables.line_length / 2), line_(half_ + lanes) {}

  void forward(const LineGroup<T>& group, Z* strips, Index pitch) {
    Z* const z = line_.data();
    if (!(tables_.is_folded ? read_folded(group) : read(group))) {
      for (Index s = 0; s < tables_.strips; ++s) std::fill_n(strips + s * pitch, lanes, Z{});
      return;
    }
    transform<false>({lines_ahead(group, lanes), strips_at(strips, pitch)});
    z[half_] = z[0];
    untangle<false>();
    for (Index s = 0; s < tables_.strips; ++s) {
      to_strip<&Z::re>(s * lanes, strips + s * pitch);
      to_strip<&Z::im>(s * lanes, strips + s * pitch);
    }
  }

  void inverse(const Z* strips, Index pitch, const LineGroup<T>& group) {
    T* lines[lanes];
    if (!tables_.is_folded && !locate(group, lines)) return;
    Z* const z = line_.data();
    for (Index s = 0; s < tables_.strips; ++s) {
      from_strip<&Z::re>(strips + s * pitch, s * lanes);
      from_strip<&Z::im>(strips + s * pitch, s * lanes);
    }
    z[0].im = z[half_].im = V{};
    untangle<true>();
    transform<true>({strips_at(strips + lanes, pitch), lines_ahead(group, 0)});
    const T scale = T(2.0 / volume(tables_.grid));
    if (tables_.is_folded) return write_folded(group, scale);
    write(lines, group.corner.shape[2], scale);
  }

 private:
  V* samples() const { return reinterpret_cast<V*>(line_.data()); }

  template <bool inverse>
  void transform(EagerPrefetcher prefetcher) {
    NoPrefetcher none;
    if (uncached_ == Uncached::nothing)
      return cyclic_fft<inverse>(tables_.along, line_.data(), none);
    cyclic_fft<inverse>(tables_.along, line_.data(), prefetcher);
  }

  PrefetchStream strips_at(const Z* strips, Index pitch) const {
    if (uncached_ != Uncached::strips_too) return {};
    return {strips, lanes * sizeof(Z), tables_.strips, pitch * Index{sizeof(Z)}};
  }

  // Of the group that starts `skipped` lines after this one. At a plane's end it is a guess.
  PrefetchStream lines_ahead(const LineGroup<T>& group, Index skipped) const {
    constexpr Index bytes = sizeof(T);
    const Corner<T>& corner = group.corner;
    if (uncached_ == Uncached::nothing) return {};
    if (tables_.is_folded) return share_of_next_signal(group);
    const Index signals = group.signals + group.later_signals;
    T* lines[lanes];
    if (!locate({corner, group.first_signal, signals, group.first_line + skipped, 0}, lines)) {
      return {};
    }
    const T* first = nullptr;
    for (const T* line : lines) first = first ? first : line;
    const Index stride = tables_.lines > 1 ? corner.line_stride : corner.signal_stride;
    return {first, corner.shape[2] * bytes, lanes, stride * bytes};
  }

  // Every group of a folded signal touches all parts of it.
  PrefetchStream share_of_next_signal(const LineGroup<T>& group) const {
    const Corner<T>& corner = group.corner;
    const Index start = group.first_line * tables_.line_length;
    if (uncached_ != Uncached::signals || !group.later_signals || start >= corner.shape[2])
      return {};
    const T* const next = corner.data + (group.first_signal + 1) * corner.signal_stride;
    return {next + start, tables_.line_length * VECTOR_BYTES, 1, 0};
  }

  // Null for a line outside the corner. Returns whether any is inside.
  bool locate(const LineGroup<T>& group, T** lines) const {
    const Corner<T>& corner = group.corner;
    const Extent& grid = tables_.grid;
    Index signal = group.first_line / tables_.lines;
    Index plane = group.first_line % tables_.lines / grid[1];
    Index line = group.first_line % grid[1];
    bool any = false;
    for (int lane = 0; lane < lanes; ++lane) {
      const bool inside =
          signal < group.signals && plane < corner.shape[0] && line < corner.shape[1];
      lines[lane] = inside ? corner.data + (group.first_signal + signal) * corner.signal_stride +
                                 plane * corner.plane_stride + line * corner.line_stride
                           : nullptr;
      any |= inside;
      if (++line < grid[1]) continue;
      line = 0;
      if (++plane < grid[0]) continue;
      plane = 0;
      ++signal;
    }
    return any;
  }

  static V load_first(const T* from, Index count) {
    T values[lanes] = {};
    std::copy_n(from, count, values);
    return load(values);
  }

  bool read(const LineGroup<T>& group) {
    T* lines[lanes];
    if (!locate(group, lines)) return false;
    const Index length = group.corner.shape[2];
    V* const to = samples();
    for (Index i = 0; i < length; i += lanes) {
      if (length >= lanes) i = std::min(i, length - lanes);
      V square[lanes];
      PYINVERSE_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        const T* const line = lines[lane];
        square[lane] = !line ? V{} : length >= lanes ? load(line + i) : load_first(line, length);
      }
      transpose<T>(square);
      PYINVERSE_UNROLL
      for (int j = 0; j < lanes; ++j) to[i + j] = square[j];
    }
    std::fill(to + length, to + tables_.line_length, V{});
    return true;
  }

  void write(T* const* lines, Index length, T scale) const {
    const V* const from = samples();
    for (Index i = 0; i < length; i += lanes) {
      if (length >= lanes) i = std::min(i, length - lanes);
      V square[lanes];
      PYINVERSE_UNROLL
      for (int j = 0; j < lanes; ++j) square[j] = from[i + j] * scale;
      transpose<T>(square);
      if (length < lanes) {
        for (int lane = 0; lane < lanes; ++lane) {
          if (lines[lane]) store_first(lines[lane], square[lane], length);
        }
        return;
      }
      PYINVERSE_UNROLL
      for (int lane = 0; lane < lanes; ++lane) {
        if (lines[lane]) store(lines[lane] + i, square[lane]);
      }
    }
  }

  // Lanes past the last line take in other samples, and nothing reads what comes of them.
  bool read_folded(const LineGroup<T>& group) {
    const T* const signal = group.corner.data + group.first_signal * group.corner.signal_stride;
    const Index length = group.corner.shape[2], lines = tables_.lines;
    V* to = samples();
    Index at = group.first_line;
    V* const end = to + tables_.line_length;
    for (; to < end && at + lanes <= length; at += lines) {
      __builtin_prefetch(signal + std::min(at + 3 * lanes, length - 1), 0, 2);
      *to++ = load(signal + at);
    }
    for (; to < end && at < length; at += lines) *to++ = load_first(signal + at, length - at);
    std::fill(to, end, V{});
    return true;
  }

  void write_folded(const LineGroup<T>& group, T scale) const {
    T* const signal = group.corner.data + group.first_signal * group.corner.signal_stride;
    const Index length = group.corner.shape[2], lines = tables_.lines;
    const Index width = std::min<Index>(lanes, lines - group.first_line);
    const V* from = samples();
    Index at = group.first_line;
    for (; width == lanes && at + lanes <= length; at += lines) {
      __builtin_prefetch(signal + std::min(at + 3 * lanes, length - 1), 1, 2);
      store(signal + at, *from++ * scale);
    }
    for (; at < length; at += lines) {
      store_first(signal + at, *from++ * scale, std::min(width, length - at));
    }
  }

  // Between the transform of the sample pairs and that of the real line.
  template <bool inverse>
  void untangle() {
    Z* const z = line_.data();
    const std::int32_t* const slots = tables_.slots.data();
    const T* factors = tables_.untangling.data();
    for (Index k = 0, half = half_; k <= half / 2; ++k, factors += 2) {
      Z &low = z[slots[k]], &high = z[slots[half - k]];
      const Z factor{broadcast(factors[0]), broadcast(factors[1])};
      const Z gap{low.re - high.re, low.im + high.im};
      const Z turned = inverse ? gap.times_conjugate(factor) : gap * factor;
      const Z new_low{turned.re + high.re, turned.im - high.im};
      const Z new_high{low.re - turned.re, turned.im - low.im};
      high.re = new_high.re, high.im = new_high.im;
      low.re = new_low.re, low.im = new_low.im;
    }
  }

  // Lanes past the highest frequency repeat it.
  template <V Z::* plane>
  PYINVERSE_INLINE void to_strip(Index first, Z* strip) const {
    V square[lanes];
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) {
      square[j] = line_[tables_.slots[std::min(first + j, half_)]].*plane;
    }
    transpose<T>(square);
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) strip[j].*plane = square[j];
  }

  template <V Z::* plane>
  PYINVERSE_INLINE void from_strip(const Z* strip, Index first) {
    V square[lanes];
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) square[j] = strip[j].*plane;
    transpose<T>(square);
    PYINVERSE_UNROLL
    for (int j = 0; j < lanes; ++j) {
      if (first + j <= half_) line_[tables_.slots[first + j]].*plane = square[j];
    }
  }

  const FourierTables<T>& tables_;
  const Uncached uncached_;
  const Index half_;
  Buffer<Z> line_;
};

}  // namespace pyinverse::PYINVERSE_ISA

// Spreads the memory traffic of the next tile over the arithmetic of this one.
#pragma once

#include <cstdint>

#include "common/buffer.hpp"

namespace pyinverse::PYINVERSE_ISA {

constexpr Index kPrefetchDistance = 6 << 10;

// Walks once over a run of bytes, with no branch. It stops only when it is checked.
class PrefetchRun {
 public:
  PrefetchRun() = default;
  PrefetchRun(const void* start, Index bytes)
      : at_(reinterpret_cast<std::uintptr_t>(start)), end_(at_ + bytes), step_(kCacheLine) {}

  PYINVERSE_INLINE void check() {
    if (at_ >= end_) step_ = 0;
  }

  template <Index bytes>
  PYINVERSE_INLINE void advance() {
    PYINVERSE_UNROLL
    for (Index line = 0; line < bytes; line += kCacheLine, at_ += step_) {
      __builtin_prefetch(reinterpret_cast<const void*>(at_));
    }
  }

 private:
  std::uintptr_t at_ = reinterpret_cast<std::uintptr_t>(&kPrefetchDistance), end_ = 0, step_ = 0;
};

// The same for `rows` runs. It stops by itself.
class PrefetchStream {
 public:
  PrefetchStream() = default;
  PrefetchStream(const void* start, Index row_bytes, Index rows, Index row_stride)
      : row_(static_cast<const char*>(start)),
        row_bytes_(row_bytes),
        rows_(rows),
        row_stride_(row_stride) {}

  PrefetchRun first_row() const {
    return rows_ > 0 ? PrefetchRun(row_, row_bytes_) : PrefetchRun();
  }

  void check() {}

  template <Index bytes>
  PYINVERSE_INLINE void advance() {
    if (rows_ <= 0) return;
    PYINVERSE_UNROLL
    for (Index line = 0; line < bytes; line += kCacheLine) {
      __builtin_prefetch(row_ + done_ + line);
    }
    if ((done_ += bytes) < row_bytes_) return;
    done_ = 0;
    row_ += row_stride_;
    --rows_;
  }

 private:
  const char* row_ = nullptr;
  Index done_ = 0, row_bytes_ = 0, rows_ = 0, row_stride_ = 0;
};

// It moves `pace` times as far as it is asked to.
template <class Stream, int pace = 1>
struct PacedPrefetcher {
  Stream input, output;

  // Before each loop that advances it.
  PYINVERSE_INLINE void check() {
    input.check();
    output.check();
  }

  template <Index bytes>
  PYINVERSE_INLINE void advance() {
    input.template advance<pace * bytes>();
    output.template advance<pace * bytes>();
  }
};

using Prefetcher = PacedPrefetcher<PrefetchStream>;
using LinePrefetcher = PacedPrefetcher<PrefetchRun>;
// For a stage of few passes, which has little arithmetic for each byte that it moves.
using EagerPrefetcher = PacedPrefetcher<PrefetchStream, 2>;

struct NoPrefetcher {
  void check() {}
  template <Index bytes>
  PYINVERSE_INLINE void advance() {}
};

}  // namespace pyinverse::PYINVERSE_ISA

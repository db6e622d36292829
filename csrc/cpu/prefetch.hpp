// Spreads the memory traffic of the next tile over the arithmetic of this one.
#pragma once

#include "common/buffer.hpp"

namespace pyinverse::PYINVERSE_ISA {

constexpr Index kPrefetchDistance = 6 << 10;

// Walks once over `rows` runs of bytes.
class PrefetchStream {
 public:
  PrefetchStream() = default;
  PrefetchStream(const void* start, Index row_bytes, Index rows, Index row_stride)
      : row_(static_cast<const char*>(start)),
        row_bytes_(row_bytes),
        rows_(rows),
        row_stride_(row_stride) {}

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
template <int pace>
struct PacedPrefetcher {
  PrefetchStream input, output;

  template <Index bytes>
  PYINVERSE_INLINE void advance() {
    input.advance<pace * bytes>();
    output.advance<pace * bytes>();
  }
};

using Prefetcher = PacedPrefetcher<1>;
// For a stage of few passes, which has little arithmetic for each byte that it moves.
using EagerPrefetcher = PacedPrefetcher<2>;

struct NoPrefetcher {
  template <Index bytes>
  PYINVERSE_INLINE void advance() {}
};

}  // namespace pyinverse::PYINVERSE_ISA

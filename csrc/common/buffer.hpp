// Uninitialised memory on a cache-line boundary.
#pragma once

#include <memory>
#include <new>

#include "common/portable.hpp"

namespace pyinverse {

constexpr Index kCacheLine = 64;

template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index count) {
    const std::size_t bytes = count * sizeof(T), margin = bytes < kLeastSpaced ? 0 : kMargin;
    std::size_t room = bytes + kCacheLine;
    bytes_.reset(new char[room + 2 * margin]);
    void* start = bytes_.get() + margin;
    data_ = static_cast<T*>(std::align(kCacheLine, bytes, start, room));
  }

  PYINVERSE_INLINE T* data() const { return data_; }
  PYINVERSE_INLINE T& operator[](Index i) const { return data_[i]; }

 private:
  // The hardware prefetches past a buffer's ends. A thread that writes to one would so keep taking
  // the lines of a neighbouring table away from the threads that read it.
  static constexpr std::size_t kMargin = 4096, kLeastSpaced = 1024;

  std::unique_ptr<char[]> bytes_;
  T* data_ = nullptr;
};

}  // namespace pyinverse

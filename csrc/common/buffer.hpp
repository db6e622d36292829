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
  explicit Buffer(Index count) : bytes_(new char[count * sizeof(T) + kCacheLine]) {
    void* start = bytes_.get();
    std::size_t room = count * sizeof(T) + kCacheLine;
    data_ = static_cast<T*>(std::align(kCacheLine, count * sizeof(T), start, room));
  }

  PYINVERSE_INLINE T* data() const { return data_; }
  PYINVERSE_INLINE T& operator[](Index i) const { return data_[i]; }

 private:
  std::unique_ptr<char[]> bytes_;
  T* data_ = nullptr;
};

}  // namespace pyinverse

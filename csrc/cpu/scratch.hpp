// Scratch memory that may be as large as a signal.
#pragma once

#include "common/buffer.hpp"

namespace pyinverse {

// Faulting fresh pages in costs about as much as a transform, so one large block outlives its use.
class Scratch {
 public:
  explicit Scratch(Index bytes);
  ~Scratch();
  Scratch(const Scratch&) = delete;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(block_->bytes.data());
  }

  struct Block {
    Index size;
    Buffer<char> bytes;
  };

 private:
  std::unique_ptr<Block> block_;
};

}  // namespace pyinverse

#include "cpu/scratch.hpp"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>

namespace pyinverse {
namespace {

constexpr Index kSmallestKept = Index{4} << 20;  // The allocator reuses smaller blocks itself.
constexpr Index kLargestKept = Index{64} << 20;

// No lock guards it, so a forked child cannot find one held.
std::atomic<Scratch::Block*> spare{nullptr};

void advise_huge_pages([[maybe_unused]] char* start, [[maybe_unused]] Index size) {
#ifdef MADV_HUGEPAGE
  constexpr std::uintptr_t huge_page = 2 << 20;
  const Index skipped = -reinterpret_cast<std::uintptr_t>(start) % huge_page;
  madvise(start + skipped, size - skipped, MADV_HUGEPAGE);
#endif
}

}  // namespace

Scratch::Scratch(Index bytes) {
  const bool is_large = bytes >= kSmallestKept;
  if (is_large) block_.reset(spare.exchange(nullptr));
  if (block_ && block_->size >= bytes) return;
  block_.reset();
  block_.reset(new Block{bytes, Buffer<char>(bytes)});
  if (is_large) advise_huge_pages(block_->bytes.data(), bytes);
}

Scratch::~Scratch() {
  if (block_->size >= kSmallestKept && block_->size <= kLargestKept) {
    delete spare.exchange(block_.release());
  }
}

}  // namespace pyinverse

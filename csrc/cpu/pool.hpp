// The thread pool that every kernel runs under.
#pragma once

#include <functional>

#include "common/portable.hpp"

namespace pyinverse {

struct Threads {
  int workers;
  // Asked now and then on the calling thread; true stops the work with Interrupted.
  bool (*interrupted)();
};

struct Interrupted {};

// One worker's view of a job: `next` yields ranges of items until none is left.
class Ranges {
 public:
  virtual bool next(Index& begin, Index& end) = 0;

 protected:
  ~Ranges() = default;
};

struct JobSize {
  Index items;
  double item_nanoseconds;  // A rough guess: it sets how many threads are worth waking.
  Index worker_bytes;       // Scratch memory of one worker.
};

void share_job(const Threads& threads, const JobSize& size,
               const std::function<void(Ranges&)>& body);

// Runs body(ranges) once on each thread that takes part, and rethrows what one of them threw.
template <class Body>
void parallel_for(const Threads& threads, const JobSize& size, const Body& body) {
  share_job(threads, size, std::cref(body));  // A reference needs no allocation.
}

// The same for items that need no scratch memory.
template <class Visit>
void parallel_each(const Threads& threads, Index items, double item_nanoseconds, Visit visit) {
  parallel_for(threads, {items, item_nanoseconds, 0}, [&](Ranges& ranges) {
    for (Index item, end; ranges.next(item, end);) {
      for (; item < end; ++item) visit(item);
    }
  });
}

}  // namespace pyinverse

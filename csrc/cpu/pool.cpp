#include "cpu/pool.hpp"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "common/buffer.hpp"

namespace pyinverse {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kRangeNanoseconds = 10e3;
constexpr double kWorkerNanoseconds = 30e3;
constexpr Index kScratchBytes = Index{32} << 20;
constexpr auto kSpinTime = std::chrono::microseconds(100);
constexpr int kTurnsToYield = 128;
constexpr auto kInterruptPeriod = std::chrono::milliseconds(100);

// Waking a sleeping thread costs tens of microseconds, so short waits spin.
// Now and then it yields, in case the thread that it waits for has no core.
template <class Ready>
bool spin_until(Ready ready) {
  const auto deadline = Clock::now() + kSpinTime;
  for (int turn = 1; !ready(); ++turn) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    if (turn % kTurnsToYield) continue;
    if (Clock::now() > deadline) return false;
    std::this_thread::yield();
  }
  return true;
}

// Each worker starts on its own contiguous share, so that two seldom fault the same page, and then
// helps with the others'.
class Job {
 public:
  Job(const Threads& threads, int workers, Index items, Index grain,
      const std::function<void(Ranges&)>& body)
      : threads_(threads), grain_(grain), shares_(workers), body_(body) {
    const Index share = ceil_div(items, workers);
    for (int w = 0; w < workers; ++w) {
      shares_[w].cursor = w * share;
      shares_[w].end = std::min(items, (w + 1) * share);
    }
  }

  int workers() const { return static_cast<int>(shares_.size()); }

  void work(int worker) noexcept {
    try {
      WorkerRanges ranges(*this, worker);
      body_(ranges);
    } catch (...) {
      if (!stopped_.exchange(true)) error_ = std::current_exception();
    }
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

  // Changed only under the pool's lock.
  int joined = 1;
  std::atomic<int> helpers_busy{0};

 private:
  struct alignas(64) Share {
    std::atomic<Index> cursor;
    Index end;
  };

  class WorkerRanges final : public Ranges {
   public:
    WorkerRanges(Job& job, int worker) : job_(job), worker_(worker) {}

    bool next(Index& begin, Index& end) override {
      for (; visited_ < job_.workers() && !job_.stopped_; ++visited_) {
        Share& share = job_.shares_[(worker_ + visited_) % job_.workers()];
        begin = share.cursor.fetch_add(job_.grain_);
        end = std::min(begin + job_.grain_, share.end);
        if (begin >= end) continue;
        if (worker_ == 0) check_interrupt();
        return true;
      }
      return false;
    }

   private:
    void check_interrupt() {
      const auto now = Clock::now();
      if (last_check_ == Clock::time_point{}) last_check_ = now;
      if (now - last_check_ < kInterruptPeriod) return;
      last_check_ = now;
      if (job_.threads_.interrupted()) throw Interrupted{};
    }

    Job& job_;
    int worker_, visited_ = 0;
    Clock::time_point last_check_{};
  };

  Threads threads_;
  Index grain_;
  std::vector<Share> shares_;
  const std::function<void(Ranges&)>& body_;
  std::atomic<bool> stopped_{false};
  std::exception_ptr error_;
};

// All of a job that is too brief to share or to interrupt.
class OneRange final : public Ranges {
 public:
  explicit OneRange(Index items) : left_(items) {}

  bool next(Index& begin, Index& end) override {
    begin = 0;
    end = std::exchange(left_, 0);
    return end > 0;
  }

 private:
  Index left_;
};

// Held for nanoseconds, by threads that arrive together. A mutex would put them to sleep.
class SpinLock {
 public:
  void lock() {
    while (is_held_.exchange(true, std::memory_order_acquire)) {
      spin_until([this] { return !is_held_.load(std::memory_order_relaxed); });
    }
  }
  void unlock() { is_held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> is_held_{false};
};

// Where threads sleep. Waking them makes no system call unless one does.
class Sleepers {
 public:
  template <class Ready>
  void wait_until(Ready ready) {
    std::unique_lock lock(mutex_);
    ++count_;
    changed_.wait(lock, ready);
    --count_;
  }

  void wake_one() {
    if (any()) changed_.notify_one();
  }

  void wake_all() {
    if (any()) changed_.notify_all();
  }

 private:
  // The lock lets one that has just found nothing ready fall asleep first.
  bool any() {
    if (count_ == 0) return false;
    const std::lock_guard lock(mutex_);
    return true;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::atomic<int> count_{0};
};

// A caller wakes one helper at most, and each helper two more, so that no thread pays for many.
class Pool {
 public:
  void run(Job& job) {
    if (helpers_ < job.workers() - 1) grow(job.workers() - 1);
    {
      const std::lock_guard lock(lock_);
      open_.push_back(&job);
      has_work_ = true;
    }
    call_for_help();
    job.work(0);
    {
      const std::lock_guard lock(lock_);
      close(job);  // Helpers that have not started by now are not waited for.
    }
    const auto finished = [&] { return job.helpers_busy == 0; };
    if (!spin_until(finished)) callers_.wait_until(finished);
  }

 private:
  void grow(int helpers) {
    const std::lock_guard lock(growth_);
    try {
      for (; helpers_ < helpers; ++helpers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the process's thread limit, the threads that exist take over the other shares.
    }
  }

  // A helper that is still looking will join, and call for more itself.
  void call_for_help() {
    if (has_work_ && looking_ == 0) idle_.wake_one();
  }

  void close(Job& job) {
    open_.erase(std::remove(open_.begin(), open_.end(), &job), open_.end());
    has_work_ = !open_.empty();
  }

  // With the helper's number in it. The job is null if others were quicker.
  std::pair<Job*, int> join() {
    const std::lock_guard lock(lock_);
    if (open_.empty()) return {nullptr, 0};
    Job& job = *open_.front();
    const int worker = job.joined++;
    ++job.helpers_busy;
    if (job.joined == job.workers()) close(job);
    return {&job, worker};
  }

  void serve() {
    const auto has_work = [this] { return has_work_.load(); };
    for (;;) {
      ++looking_;
      const bool found = spin_until(has_work);
      --looking_;
      if (!found) idle_.wait_until(has_work);
      const auto [job, worker] = join();
      if (!job) continue;
      call_for_help();
      call_for_help();
      job->work(worker);
      if (--job->helpers_busy == 0) callers_.wake_all();
    }
  }

  SpinLock lock_;
  std::vector<Job*> open_;
  alignas(kCacheLine) std::atomic<bool> has_work_{false};
  alignas(kCacheLine) std::atomic<int> looking_{0};
  Sleepers idle_, callers_;
  std::mutex growth_;
  std::atomic<int> helpers_{0};
};

// Never freed: its threads outlive main(), and a forked child must not touch the parent's locks.
Pool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
  return new Pool;
}();

}  // namespace

void share_job(const Threads& threads, const JobSize& size,
               const std::function<void(Ranges&)>& body) {
  if (size.items <= 0) return;
  const auto by_time = Index(size.items * size.item_nanoseconds / kWorkerNanoseconds);
  if (by_time == 0) {
    OneRange all(size.items);
    return body(all);
  }
  const Index by_memory = std::max<Index>(2, kScratchBytes / (size.worker_bytes + 1));
  const Index workers = std::min({Index{threads.workers}, size.items, by_time, by_memory});
  const Index grain = 1 + Index(kRangeNanoseconds / (size.item_nanoseconds + 1));
  Job job(threads, static_cast<int>(std::max<Index>(workers, 1)), size.items, grain, body);
  if (job.workers() == 1) {
    job.work(0);
  } else {
    pool->run(job);
  }
  job.rethrow();
}

}  // namespace pyinverse

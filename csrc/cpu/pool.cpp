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

namespace pyinverse {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kRangeNanoseconds = 10e3;
constexpr double kWorkerNanoseconds = 30e3;
constexpr Index kScratchBytes = Index{32} << 20;
constexpr auto kSpinTime = std::chrono::microseconds(100);
constexpr auto kInterruptPeriod = std::chrono::milliseconds(100);

// Waking a sleeping thread costs tens of microseconds, so short waits spin.
template <class Ready>
void spin_until(Ready ready) {
  const auto deadline = Clock::now() + kSpinTime;
  while (!ready() && Clock::now() < deadline) std::this_thread::yield();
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

  // Changed only under the pool's mutex.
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

class Pool {
 public:
  void run(Job& job) {
    {
      const std::lock_guard lock(mutex_);
      grow(job.workers() - 1);
      open_.push_back(&job);
      has_work_ = true;
    }
    for (int w = 1; w < job.workers(); ++w) wake_.notify_one();
    job.work(0);

    // Helpers that have not started by now are not waited for.
    std::unique_lock lock(mutex_);
    close(job);
    lock.unlock();
    const auto finished = [&] { return job.helpers_busy == 0; };
    spin_until(finished);
    lock.lock();
    done_.wait(lock, finished);
  }

 private:
  void grow(int helpers) {
    try {
      for (; helpers_ < helpers; ++helpers_) std::thread([this] { serve(); }).detach();
    } catch (const std::system_error&) {
      // At the process's thread limit, the threads that exist take over the other shares.
    }
  }

  void close(Job& job) {
    open_.erase(std::remove(open_.begin(), open_.end(), &job), open_.end());
    has_work_ = !open_.empty();
  }

  void serve() {
    const auto has_work = [this] { return has_work_.load(); };
    for (;;) {
      spin_until(has_work);
      std::unique_lock lock(mutex_);
      wake_.wait(lock, has_work);
      Job& job = *open_.front();
      const int worker = job.joined++;
      ++job.helpers_busy;
      if (job.joined == job.workers()) close(job);
      lock.unlock();
      job.work(worker);
      lock.lock();
      --job.helpers_busy;
      done_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable wake_, done_;
  std::vector<Job*> open_;
  std::atomic<bool> has_work_{false};
  int helpers_ = 0;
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

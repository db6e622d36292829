// Many callers on the one pool, with errors and interrupts. CI runs it under ThreadSanitizer.
#include "cpu/pool.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>
#include <vector>

using namespace pyinverse;

namespace {

bool visits_each_item_once(int workers, Index items) {
  std::vector<int> visits(items);
  parallel_each({workers, [] { return false; }}, items, 5e3, [&](Index i) { ++visits[i]; });
  return std::count(visits.begin(), visits.end(), 1) == items;
}

template <class Error, class Visit>
bool throws(const Threads& threads, Visit visit) {
  try {
    parallel_each(threads, 100000, 1e5, visit);
  } catch (const Error&) {
    return true;
  }
  return false;
}

}  // namespace

int main() {
  std::atomic<int> failures{0};
  std::vector<std::thread> callers;
  for (int caller = 0; caller < 8; ++caller) {
    callers.emplace_back([&, caller] {
      for (int round = 0; round < 100; ++round) {
        failures += !visits_each_item_once(1 + (caller + round) % 5, 7 * round);
      }
      failures += !throws<std::runtime_error>({3, [] { return false; }}, [](Index i) {
        if (i % 1000 == 999) throw std::runtime_error("from a worker");
      });
      failures += !throws<Interrupted>({3, [] { return true; }}, [](Index) {
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
      });
    });
  }
  for (auto& caller : callers) caller.join();
  std::printf("thread pool: %d failures\n", failures.load());
  return failures != 0;
}

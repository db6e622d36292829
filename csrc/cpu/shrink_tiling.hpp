// How signals are cut into tiles for shrinkage in sliding blocks.
//
// A tile computes every block that touches it, so tiles need nothing from each other. All have one
// shape, which never depends on the number of workers.
#pragma once

#include <algorithm>
#include <limits>

#include "common/sliding_blocks.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class ShrinkTiling {
 public:
  Extent tile;    // A multiple of the stride.
  Extent counts;  // Of the tiles in one signal.
  Extent lead;    // How far before a tile its first block may start.
  Extent span;    // How many samples its blocks cover.

  // A group is one tile for each of `lanes`.
  ShrinkTiling(const Shrinkage<T>& job, int lanes) : job_(job), lanes_(lanes) {
    for (int axis = 0; axis < 3; ++axis) {
      const Index reach = job.block[axis] - 1;
      const bool in_step = job.shape[axis] % job.stride[axis] == 0;
      lead[axis] = in_step ? reach - reach % job.stride[axis] : reach;
    }
    cut(cheapest_counts(fewest_counts()));
    for (int axis = 0; axis < 3; ++axis) {
      span[axis] = lead[axis] + tile[axis] - job.stride[axis] + job.block[axis];
    }
  }

  Index groups() const { return ceil_div(job_.rows * volume(counts), lanes_); }

  double group_nanoseconds() const {
    double nanoseconds = 3.0 * volume(job_.block);
    for (int axis = 0; axis < 3; ++axis) {
      nanoseconds *= double(tile[axis] + lead[axis]) / job_.stride[axis];
    }
    return nanoseconds;
  }

 private:
  static constexpr double kLongestGroupNanoseconds = 30e6;  // So that Ctrl-C is answered.

  void cut(const Extent& wanted) {
    for (int axis = 0; axis < 3; ++axis) {
      const Index stride = job_.stride[axis];
      tile[axis] = stride * ceil_div(job_.shape[axis], stride * wanted[axis]);
      counts[axis] = ceil_div(job_.shape[axis], tile[axis]);
    }
  }

  // Tiles stream along the first axis, so only the other two must fit the second-level cache.
  Extent fewest_counts() {
    Extent longest{256, 1, 160};
    if (job_.block[1] > 1) longest = {256, 16, 32};
    if (job_.block[0] == 1 && job_.block[1] == 1) longest = {1, 1, 2048};
    Extent fewest;
    for (int axis = 0; axis < 3; ++axis) {
      fewest[axis] = ceil_div(job_.shape[axis], std::max(longest[axis], 4 * lead[axis]));
    }
    for (int axis = 0; axis < 3; ++axis) {
      cut(fewest);
      while (group_nanoseconds() > kLongestGroupNanoseconds && tile[axis] > job_.block[axis]) {
        fewest[axis] *= 2;
        cut(fewest);
      }
    }
    return fewest;
  }

  // Smaller tiles repeat more blocks, but may fill the lanes and share out better among threads.
  Extent cheapest_counts(const Extent& fewest) {
    const bool one_axis = job_.shape[0] == 1 && job_.shape[1] == 1;
    Extent choices;
    for (int axis = 0; axis < 3; ++axis) {
      choices[axis] = std::min<Index>(job_.shape[axis], one_axis ? 2 * lanes_ : 8);
    }
    Extent best = fewest;
    double least_cost = std::numeric_limits<double>::infinity();
    for (Index choice = 0; choice < volume(choices); ++choice) {
      const Extent wanted{fewest[0] + choice / (choices[1] * choices[2]),
                          fewest[1] + choice / choices[2] % choices[1],
                          fewest[2] + choice % choices[2]};
      cut(wanted);
      const double idle_groups = groups() % 2 == 0 ? 0.25 : 0.75;
      const double cost = (groups() + idle_groups) * group_nanoseconds();
      if (cost < least_cost) {
        least_cost = cost;
        best = wanted;
      }
    }
    return best;
  }

  const Shrinkage<T>& job_;
  int lanes_;
};

}  // namespace pyinverse::PYINVERSE_ISA

#pragma once

#include "common/levinson.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A thread is one system of one row, so neighbouring threads read neighbours.
struct Levinson {
  using Z = Complex<double>;
  const Z* columns;
  Z *filters, *sides;
  Index width, systems;

  PYINVERSE_INLINE void operator()(Index item) const {
    const Index system = item % systems, first = item / systems * width * systems + system;
    levinson_recursion(columns + system, filters + first, sides + first, width, 1, systems);
  }
};

}  // namespace pyinverse::cuda

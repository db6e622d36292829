// Hermitian Toeplitz systems, with the shapes of cpu/kernels.hpp.
#pragma once

#include "common/levinson.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// Schur's form of the recursion, which has no inner product: beside the forward filter, the
// backward filter and the solution, it updates their products with the rest of the matrix. So each
// order is one phase. A thread is one entry of one system.
struct Schur {
  using Z = Complex<double>;
  const Z* columns;
  Z* sides;
  int width, members;
  Index systems, count;

  Schur(const Z* first_columns, Z* solved, Index order, Index systems_of_a_row, Index rows)
      : columns(first_columns),
        sides(solved),
        width(order),
        members(std::max<Index>(128 / order, 1)),
        systems(systems_of_a_row),
        count(rows * systems_of_a_row) {}

  Index blocks() const { return ceil_div(count, members); }
  PYINVERSE_INLINE int entries() const { return width * members; }
  Index shared_bytes() const { return 2 * entries() * sizeof(Entry); }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Index first = block.number * members;
    const int used = clamped(count - first, members);
    const Divisor by_members(used);
    Entry* old = block.memory<Entry>();
    Entry* next = old + entries();
    const auto each_entry = [&](auto visit) {
      block.each(width * used, [&](int t) {
        const int i = by_members.quotient(t);
        visit(i, t - i * used);
      });
    };
    const auto side = [&](int i, int member) -> Z& {
      const Index item = first + member;
      return sides[(item / systems * width + i) * systems + item % systems];
    };
    each_entry([&](int i, int member) {
      const Z lag = columns[i * systems + (first + member) % systems];
      old[i * used + member] = {i == 0 ? Z{1, 0} : lag, lag, side(i, member)};
    });
    for (int order = 0; order < width; ++order) {
      each_entry([&](int i, int member) {
        next[i * used + member] = advanced(old + member, used, order, i);
      });
      Entry* const made = next;
      next = old;
      old = made;
    }
    each_entry([&](int i, int member) { side(i, member) = old[i * used + member].solution; });
  }

 private:
  // Up to the order that has been reached, those vectors; past it, what their equations leave.
  struct alignas(16) Entry {
    Z forward, backward, solution;
  };

  PYINVERSE_INLINE Entry advanced(const Entry* system, int stride, int order, int i) const {
    const Entry own = system[i * stride];
    const double inverse = 1 / system[order * stride].backward.re;
    const Z step = system[order * stride].solution.scaled(inverse);
    const Z reflection =
        order + 1 < width ? system[(order + 1) * stride].forward.scaled(-inverse) : Z{};
    const Z delayed = i > 0 ? system[(i - 1) * stride].backward : Z{};
    const Z change = step * own.backward;
    return {i == order + 1 ? reflection : own.forward + reflection * delayed,
            delayed + own.forward.times_conjugate(reflection),
            i == order  ? step
            : i < order ? own.solution + change
                        : own.solution - change};
  }
};

// For systems too wide for shared memory. A thread is one system of one row.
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

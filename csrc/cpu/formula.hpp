// Carries out a formula's instructions on a block of elements.
//
// Each result stays in vector registers. It goes to memory only if more than the next instruction
// reads it, which halves the loads and stores.
#pragma once

#include <algorithm>
#include <bitset>
#include <utility>

#include "common/elementary.hpp"
#include "common/elementwise.hpp"
#include "cpu/lanes.hpp"
#include "cpu/random.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
class FormulaMachine {
  using V = Vector<T>;
  static constexpr Index lanes = kLanes<T>;
  static constexpr int kWidest = VECTOR_BYTES == 64 ? 16 : 8;  // Half of the vector registers.

 public:
  // One pass through the instructions takes this many elements.
  static constexpr Index kPassElements = kWidest * lanes;

  // An operand that is the same all along a line is read from one pass's worth of its value.
  static bool is_repeated(const Operand& operand) {
    return operand.strides[kElementwiseAxes - 1] == 0;
  }

  // `memory` has kPassElements for each of the job's registers.
  FormulaMachine(const Elementwise& job, T* memory) : job_(job) {
    for (int r = 0; r < job.register_count; ++r) places_[r] = memory + r * kPassElements;
    for (int r = 0; r < job.operand_count; ++r) add_totals_of(r);
    for (int i = 0; i < job.instruction_count; ++i) {
      const Instruction& own = job.instructions[i];
      const bool is_swapped = own.a != held_ && own.b == held_ && arity(own.operation) == 2;
      Step& step = add_step(Kind::compute, is_swapped ? own.b : own.a);
      step.operation = own.operation;
      step.second = place(is_swapped ? own.a : own.b);
      step.third = place(own.c);
      step.is_swapped = is_swapped;
      step.to = place(own.target);
      held_ = own.target;
      if (is_last_write(i)) add_totals_of(own.target);
    }
    add_outputs();
    drop_unread_stores();
  }

  void set_operand(int r, const T* values) { places_[r] = const_cast<T*>(values); }
  void set_output(int o, T* values) { places_[kMostRegisters + o] = values; }

  // On whole vectors, of which the last may pass `count`. It joins the elements to `totals`.
  // before(at, elements) is called ahead of each pass.
  template <class Before>
  void run(Index count, double* totals, Before before) {
    for (int t = 0; t < job_.total_count; ++t) totals_[t] = broadcast(T(job_.joiner(t).empty()));
    Index at = 0;
    for (; count - at > kPassElements - lanes; at += kPassElements) {
      before(at, kPassElements);
      run_pass<kWidest>(at, count);
    }
    if (at < count) before(at, count - at);
    for (; count - at > 3 * lanes; at += 4 * lanes) run_pass<4>(at, count);
    for (; count > at; at += lanes) run_pass<1>(at, count);
    for (int t = 0; t < job_.total_count; ++t) {
      const T own = t < job_.sum_count
                        ? lane_sum<T>(totals_[t])
                        : across_lanes<T>(totals_[t], [](V a, V b) { return larger(a, b); });
      totals[t] = job_.joiner(t)(totals[t], own);
    }
  }

 private:
  enum class Kind : std::uint8_t { compute, move, sum, largest };

  // A register, or from kMostRegisters on an output.
  struct Place {
    std::uint8_t number;
    std::int8_t mask;  // For the offset along a line: all ones, or zero if it stays put.
  };

  struct Step {
    Kind kind;
    Operation operation;
    Place first, second, third, to;
    bool is_swapped;     // Whether `first` is the operation's second argument.
    bool is_first_held;  // As the result of the step before.
    bool stores;
    std::uint8_t total;
  };

  Place place(int number) const {
    const bool is_array = number < job_.operand_count && !is_repeated(job_.operands[number]);
    return {std::uint8_t(number), std::int8_t(is_array || number >= kMostRegisters ? -1 : 0)};
  }

  Step& add_step(Kind kind, int first) {
    Step& step = steps_[count_++] = {};
    step.kind = kind;
    step.first = place(first);
    step.is_first_held = std::exchange(held_, first) == first;
    return step;
  }

  bool is_last_write(int i) const {
    const Instruction* const all = job_.instructions;
    return std::none_of(all + i + 1, all + job_.instruction_count,
                        [&](const Instruction& later) { return later.target == all[i].target; });
  }

  void add_totals_of(int r) {
    for (int t = 0; t < job_.total_count; ++t) {
      if (job_.total_registers[t] != r) continue;
      add_step(t < job_.sum_count ? Kind::sum : Kind::largest, r).total = t;
    }
  }

  // They come last, since they may overwrite operands. The one that is still held goes first,
  // unless another is itself an operand.
  void add_outputs() {
    const std::uint8_t *const first = job_.output_registers, *const end = first + job_.output_count;
    const bool copies = std::any_of(first, end, [&](int r) { return r < job_.operand_count; });
    const Index start = copies ? 0 : std::find(first, end, held_) - first;
    for (int i = 0; i < job_.output_count; ++i) {
      const int o = (start + i) % job_.output_count;
      Step& step = add_step(Kind::move, first[o]);
      step.to = place(kMostRegisters + o);
      step.stores = true;
    }
  }

  void drop_unread_stores() {
    std::bitset<kMostRegisters> read_later;
    for (int i = count_ - 1; i >= 0; --i) {
      Step& step = steps_[i];
      if (step.kind == Kind::compute) {
        step.stores = read_later[step.to.number];
        read_later.reset(step.to.number);
        if (arity(step.operation) > 1) read_later.set(step.second.number);
        if (arity(step.operation) > 2) read_later.set(step.third.number);
      }
      if (!step.is_first_held) read_later.set(step.first.number);
    }
  }

  PYINVERSE_INLINE T* address(Place own, Index at) const {
    return opaque(places_[own.number] + (at & own.mask));
  }

  static int arity(Operation operation) {
    return operation < Operation::where ? 2 : operation == Operation::where ? 3 : 1;
  }

  PYINVERSE_INLINE static V natural_logarithm(V v) {
    if constexpr (sizeof(T) == 4) return logarithm<VectorOps>(v);
    for (int lane = 0; lane < lanes; ++lane) v[lane] = std::log(v[lane]);
    return v;
  }

  template <int width>
  __attribute__((noinline)) void run_pass(Index at, Index count) {
    V held[width] = {};
    const Index in_last = count - at - (width - 1) * lanes;
    for (const Step *step = steps_, *const end = step + count_; step != end; ++step) {
      if (!step->is_first_held) {
        const T* const first = address(step->first, at);
        PYINVERSE_UNROLL
        for (int j = 0; j < width; ++j) held[j] = load(first + j * lanes);
      }
      if (step->kind == Kind::compute) {
        apply<width>(*step, at, held);
      } else if (step->kind == Kind::sum) {
        join<width>(held, in_last, T(0), totals_[step->total], [](V a, V b) { return a + b; });
      } else if (step->kind == Kind::largest) {
        join<width>(held, in_last, -T(HUGE_VAL), totals_[step->total],
                    [](V a, V b) { return larger(a, b); });
      }
      if (step->stores) {
        T* const to = address(step->to, at);
        PYINVERSE_UNROLL
        for (int j = 0; j < width; ++j) store(to + j * lanes, held[j]);
      }
    }
  }

  // Only the first `in_last` lanes of the last vector count.
  template <int width, class Join>
  PYINVERSE_INLINE static void join(const V* held, Index in_last, T empty, V& total, Join pair) {
    V parts[2] = {lane_numbers<T>() < LaneInt<T>(in_last) ? held[width - 1] : broadcast(empty),
                  held[0]};
    PYINVERSE_UNROLL
    for (int j = 1; j < width - 1; ++j) parts[j % 2] = pair(parts[j % 2], held[j]);
    total = pair(total, width > 1 ? pair(parts[0], parts[1]) : parts[0]);
  }

  template <int width>
  PYINVERSE_INLINE void apply(const Step& step, Index at, V* held) const {
    const T* const second = address(step.second, at);
    const auto each = [&](auto formula) __attribute__((always_inline)) {
      PYINVERSE_UNROLL
      for (int j = 0; j < width; ++j) held[j] = formula(held[j], load(second + j * lanes));
    };
    const auto in_order = [&](auto formula) __attribute__((always_inline)) {
      if (!step.is_swapped) return each(formula);
      each([&](V x, V y) { return formula(y, x); });
    };
    constexpr int largest_exponent = sizeof(T) == 4 ? 87 : 708;
    switch (step.operation) {
      case Operation::add:
        return each([](V x, V y) { return x + y; });
      case Operation::subtract:
        return in_order([](V x, V y) { return x - y; });
      case Operation::multiply:
        return each([](V x, V y) { return x * y; });
      case Operation::divide:
        return in_order([](V x, V y) { return x / y; });
      case Operation::minimum:
        return in_order([](V x, V y) { return y < x ? y : x; });
      case Operation::maximum:
        return in_order([](V x, V y) { return larger(y, x); });
      case Operation::less:
        return in_order([](V x, V y) { return x < y ? broadcast(T(1)) : V{}; });
      case Operation::where: {
        const T* const third = address(step.third, at);
        PYINVERSE_UNROLL
        for (int j = 0; j < width; ++j) {
          const V chosen = load(second + j * lanes), other = load(third + j * lanes);
          held[j] = held[j] != 0 ? chosen : other;
        }
        return;
      }
      case Operation::absolute:
        return each([](V x, V) { return magnitude(x); });
      case Operation::sqrt:
        return each([](V x, V) { return square_root<T>(x); });
      case Operation::exp:
        return each([](V x, V) { return exponential<T, Bits<T>, largest_exponent>(x); });
      case Operation::log:
        return each([](V x, V) { return natural_logarithm(x); });
    }
  }

  const Elementwise& job_;
  int count_ = 0;
  int held_ = -1;  // The register whose value the last step leaves.
  Step steps_[kMostInstructions + 2 * kMostResults];
  T* places_[kMostRegisters + kMostResults];
  V totals_[kMostResults];
};

}  // namespace pyinverse::PYINVERSE_ISA

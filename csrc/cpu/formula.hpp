// Carries out a formula's instructions on a block of elements.
//
// Each result stays in vector registers. It goes to memory only if more than the next instruction
// reads it, which halves the loads and stores.
#pragma once

#include <bitset>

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
  // `memory` has `block` elements for each of the job's registers. `registers` says where each is.
  FormulaMachine(const Elementwise& job, const T* const* registers, T* memory, Index block)
      : count_(job.instruction_count), registers_(registers) {
    for (int i = 0; i < count_; ++i) {
      const Instruction& own = job.instructions[i];
      const int held = i ? job.instructions[i - 1].target : -1;
      const bool is_swapped = own.a != held && own.b == held && arity(own.operation) == 2;
      steps_[i] = {own.operation,
                   is_swapped ? own.b : own.a,
                   is_swapped ? own.a : own.b,
                   own.c,
                   is_swapped,
                   own.a == held || is_swapped,
                   nullptr};
    }
    std::bitset<kMostRegisters> read_later;
    for (int o = 0; o < job.output_count; ++o) read_later.set(job.output_registers[o]);
    for (int t = 0; t < job.total_count; ++t) read_later.set(job.total_registers[t]);
    for (int i = count_ - 1; i >= 0; --i) {
      Step& step = steps_[i];
      const int target = job.instructions[i].target;
      if (read_later[target]) step.to = memory + target * block;
      read_later.reset(target);
      if (!step.is_first_held) read_later.set(step.first);
      if (arity(step.operation) > 1) read_later.set(step.second);
      if (arity(step.operation) > 2) read_later.set(step.third);
    }
  }

  // On whole vectors, of which the last may pass `count`.
  void run(Index count) const {
    Index at = 0;
    for (; count - at > (kWidest - 1) * lanes; at += kWidest * lanes) run_vectors<kWidest>(at);
    for (; count - at > 3 * lanes; at += 4 * lanes) run_vectors<4>(at);
    for (; count > at; at += lanes) run_vectors<1>(at);
  }

 private:
  struct Step {
    Operation operation;
    std::uint8_t first, second, third;  // Registers.
    bool is_swapped;                    // Whether `first` is the operation's second argument.
    bool is_first_held;                 // As the result of the step before.
    T* to;                              // Or null.
  };

  static int arity(Operation operation) {
    return operation < Operation::where ? 2 : operation == Operation::where ? 3 : 1;
  }

  PYINVERSE_INLINE static V natural_logarithm(V v) {
    if constexpr (sizeof(T) == 4) return logarithm<VectorOps>(v);
    for (int lane = 0; lane < lanes; ++lane) v[lane] = std::log(v[lane]);
    return v;
  }

  template <int width>
  __attribute__((noinline)) void run_vectors(Index at) const {
    V held[width] = {};
    for (const Step* step = steps_; step != steps_ + count_; ++step) {
      if (!step->is_first_held) {
        const T* const first = opaque(registers_[step->first] + at);
        PYINVERSE_UNROLL
        for (int j = 0; j < width; ++j) held[j] = load(first + j * lanes);
      }
      apply<width>(*step, at, held);
      if (step->to) {
        T* const to = opaque(step->to + at);
        PYINVERSE_UNROLL
        for (int j = 0; j < width; ++j) store(to + j * lanes, held[j]);
      }
    }
  }

  template <int width>
  PYINVERSE_INLINE void apply(const Step& step, Index at, V* held) const {
    const T* const second = opaque(registers_[step.second] + at);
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
        const T* const third = opaque(registers_[step.third] + at);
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

  int count_;
  const T* const* registers_;
  Step steps_[kMostInstructions];
};

}  // namespace pyinverse::PYINVERSE_ISA

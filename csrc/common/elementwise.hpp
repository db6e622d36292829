// A formula that is worked out for each element of some arrays. pyinverse/backends/fusion.py
// writes its instructions.
#pragma once

#include <cmath>
#include <cstdint>

#include "common/portable.hpp"

namespace pyinverse {

constexpr int kElementwiseAxes = 4;
constexpr int kMostOperands = 24;
constexpr int kMostResults = 6;
constexpr int kMostRegisters = 40;
constexpr int kMostInstructions = 64;

// As OPERATIONS in pyinverse/backends/contract.py. Truth is 1 or 0.
enum class Operation : std::uint8_t {
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  less,
  where,
  absolute,
  sqrt,
  exp,
  log
};

// Register i starts as operand i. No instruction writes to those.
struct Instruction {
  Operation operation;
  std::uint8_t target, a, b, c;
};

enum class Storage : std::uint8_t { number, float32, float64, truth };

// Element i of an axis is the array's element (i + shift) modulo that axis's length.
struct Operand {
  Storage storage;
  double number;
  char* data;
  Index strides[kElementwiseAxes];  // In bytes. An axis that is broadcast has none.
  int shifted_axis;
  Index shift;  // From 0 up to the axis's length.
};

// A sum, or else a largest value.
struct Joiner {
  bool sums;
  PYINVERSE_INLINE double empty() const { return sums ? 0 : -HUGE_VAL; }
  PYINVERSE_INLINE double operator()(double a, double b) const {
    return sums ? a + b : b > a ? b : a;
  }
  // Of values[first], values[first + step] and so on.
  PYINVERSE_INLINE double over(const double* values, Index first, int step, Index count) const {
    double total = empty();
    for (Index i = first; i < count; i += step) total = (*this)(total, values[i]);
    return total;
  }
};

// The first axis counts rows. An output may be the memory of an operand that is not shifted.
struct Elementwise {
  Index shape[kElementwiseAxes];
  int operand_count, instruction_count, register_count, output_count, total_count;
  Operand operands[kMostOperands], outputs[kMostResults];
  Instruction instructions[kMostInstructions];
  std::uint8_t output_registers[kMostResults], total_registers[kMostResults];
  // (total_count, rows): for each of those registers, its sum over a row. From number `sum_count`
  // on, it is the largest value instead.
  double* totals;
  int sum_count;

  PYINVERSE_INLINE Joiner joiner(int total) const { return {total < sum_count}; }

  PYINVERSE_INLINE Index shifted(const Operand& operand, const Index* at, int axis) const {
    if (axis != operand.shifted_axis) return at[axis];
    const Index index = at[axis] + operand.shift;
    return index < shape[axis] ? index : index - shape[axis];
  }

  PYINVERSE_INLINE char* address(const Operand& operand, const Index* at) const {
    char* data = operand.data;
    PYINVERSE_UNROLL
    for (int axis = 0; axis < kElementwiseAxes; ++axis) {
      data += shifted(operand, at, axis) * operand.strides[axis];
    }
    return data;
  }
};

}  // namespace pyinverse

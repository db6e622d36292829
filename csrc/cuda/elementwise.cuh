// A formula for each element, with each thread's registers in shared memory.
#pragma once

#include "common/elementwise.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

// A block takes a run of one line. `job.totals` is (totals, rows, blocks of a row).
template <class T>
struct EvaluateRun {
  static constexpr int kWidth = 128, kLast = kElementwiseAxes - 1;
  Elementwise job;

  PYINVERSE_INLINE Index line_runs() const { return ceil_div(job.shape[kLast], kElementwiseRun); }
  PYINVERSE_INLINE Index blocks() const {
    return job.shape[0] * job.shape[1] * job.shape[2] * line_runs();
  }
  Index shared_bytes() const {
    return kWidth * (job.total_count * sizeof(double) + job.register_count * sizeof(T));
  }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    double* const sums = block.memory<double>();
    T* const registers = reinterpret_cast<T*>(sums + job.total_count * kWidth);
    const Index line = block.number / line_runs(), plane = line / job.shape[2];
    const Index first = block.number % line_runs() * kElementwiseRun;
    const int count = clamped(job.shape[kLast] - first, kElementwiseRun);
    block.each(kWidth, [&](int lane) {
      for (int t = 0; t < job.total_count; ++t) sums[t * kWidth + lane] = job.empty_total(t);
      for (int i = lane; i < count; i += kWidth) {
        const Index at[] = {plane / job.shape[1], plane % job.shape[1], line % job.shape[2],
                            first + i};
        evaluate(at, registers + lane, sums + lane);
      }
    });
    block.each(job.total_count, [&](int t) {
      double sum = job.empty_total(t);
      for (int lane = 0; lane < kWidth; ++lane) sum = job.joined(t, sum, sums[t * kWidth + lane]);
      job.totals[t * blocks() + block.number] = sum;
    });
  }

 private:
  PYINVERSE_INLINE void evaluate(const Index* at, T* registers, double* sums) const {
    for (int r = 0; r < job.operand_count; ++r) registers[r * kWidth] = read(job.operands[r], at);
    for (int i = 0; i < job.instruction_count; ++i) {
      const Instruction& step = job.instructions[i];
      registers[step.target * kWidth] =
          applied(step.operation, registers[step.a * kWidth], registers[step.b * kWidth],
                  registers[step.c * kWidth]);
    }
    for (int t = 0; t < job.total_count; ++t) {
      sums[t * kWidth] =
          job.joined(t, sums[t * kWidth], registers[job.total_registers[t] * kWidth]);
    }
    for (int o = 0; o < job.output_count; ++o) {
      char* const to = job.address(job.outputs[o], at);
      const T value = registers[job.output_registers[o] * kWidth];
      if (job.outputs[o].storage == Storage::float32) {
        *reinterpret_cast<float*>(to) = value;
      } else {
        *reinterpret_cast<double*>(to) = value;
      }
    }
  }

  PYINVERSE_INLINE T read(const Operand& operand, const Index* at) const {
    if (operand.storage == Storage::number) return operand.number;
    const char* const from = job.address(operand, at);
    if (operand.storage == Storage::float32) return *reinterpret_cast<const float*>(from);
    return operand.storage == Storage::float64 ? T(*reinterpret_cast<const double*>(from)) : *from;
  }

  PYINVERSE_INLINE static T applied(Operation operation, T a, T b, T c) {
    switch (operation) {
      case Operation::add:
        return a + b;
      case Operation::subtract:
        return a - b;
      case Operation::multiply:
        return a * b;
      case Operation::divide:
        return a / b;
      case Operation::minimum:
        return b < a ? b : a;
      case Operation::maximum:
        return b > a ? b : a;
      case Operation::less:
        return a < b;
      case Operation::where:
        return a != 0 ? b : c;
      case Operation::absolute:
        return std::abs(a);
      case Operation::sqrt:
        return std::sqrt(a);
      case Operation::exp:
        return std::exp(a);
      default:
        return std::log(a);
    }
  }
};

}  // namespace pyinverse::cuda

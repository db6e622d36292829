// Gathers the arguments of the elementwise kernel, for arrays on the host or on a device.
#pragma once

#include <cstring>
#include <string_view>
#include <utility>

#include "bindings/arguments.hpp"
#include "common/elementwise.hpp"

namespace pyinverse::bindings {

// An array with any strides.
struct Strided {
  Storage storage;
  char* data;
  Index ndim;
  Index shape[kElementwiseAxes], strides[kElementwiseAxes];
};

// The fields of Program in pyinverse/backends/contract.py.
using ProgramFields = std::tuple<std::string_view, int, std::vector<int>, std::vector<int>, int>;

// Axis 0 stays the first of the job's axes, and the others go to its last.
inline int job_axis(Index axis, Index ndim) {
  return axis == 0 && ndim > 1 ? 0 : axis + kElementwiseAxes - ndim;
}

inline Operand operand_of(const Strided& array, const Strided& whole, bool may_broadcast) {
  require(array.ndim == whole.ndim || (may_broadcast && array.ndim < whole.ndim),
          "an operand has the wrong number of axes");
  Operand operand{array.storage, 0, array.data, {}, -1, 0};
  for (Index own = 0; own < array.ndim; ++own) {
    const Index axis = own + whole.ndim - array.ndim, length = array.shape[own];
    require(length == whole.shape[axis] || (may_broadcast && length == 1),
            "an operand does not broadcast against the first");
    if (length > 1) operand.strides[job_axis(axis, whole.ndim)] = array.strides[own];
  }
  return operand;
}

// Joins outer axes to the last while every array runs straight on, so that lines are long.
inline void join_axes(Elementwise& job) {
  constexpr int last = kElementwiseAxes - 1;
  for (int axis = last - 1; axis >= (job.total_count > 0); --axis) {
    if (job.shape[axis] == 1) continue;
    const auto runs_on = [&](const Operand& operand) {
      return operand.shifted_axis < axis &&
             operand.strides[axis] == operand.strides[last] * job.shape[last];
    };
    if (!std::all_of(job.operands, job.operands + job.operand_count, runs_on)) return;
    if (!std::all_of(job.outputs, job.outputs + job.output_count, runs_on)) return;
    job.shape[last] *= std::exchange(job.shape[axis], 1);
  }
}

inline void set_program(Elementwise& job, const ProgramFields& program) {
  const auto& [code, registers, outputs, totals, sums] = program;
  require(code.size() <= sizeof job.instructions && registers <= kMostRegisters &&
              outputs.size() <= kMostResults && totals.size() <= kMostResults,
          "the formula is too large");
  std::memcpy(job.instructions, code.data(), code.size());
  job.instruction_count = code.size() / sizeof(Instruction);
  job.register_count = registers;
  const auto exists = [&](int number) { return number >= 0 && number < job.register_count; };
  const auto is_sound = [&](const Instruction& step) {
    return step.operation <= Operation::log && step.target >= job.operand_count &&
           exists(std::max({step.target, step.a, step.b, step.c}));
  };
  require(registers >= job.operand_count &&
              std::all_of(job.instructions, job.instructions + job.instruction_count, is_sound) &&
              std::all_of(outputs.begin(), outputs.end(), exists) &&
              std::all_of(totals.begin(), totals.end(), exists),
          "the formula names a register that it lacks");
  job.output_count = outputs.size();
  job.total_count = totals.size();
  job.sum_count = sums;
  for (int r = 0; r < kMostResults; ++r) {
    job.output_registers[r] = r < job.output_count ? outputs[r] : 0;
    job.total_registers[r] = r < job.total_count ? totals[r] : 0;
  }
}

// Views::strided(array, is_written) gives a Strided. An operand is an array, (array, axis, shift)
// or a number. All but `totals` is filled in.
template <class Views>
Elementwise elementwise_of(const ProgramFields& program, const py::tuple& operands,
                           const py::tuple& outputs) {
  constexpr auto view = Views::strided;
  require(operands.size() > 0 && operands.size() <= kMostOperands, "too many operands, or none");
  Elementwise job;
  job.operand_count = operands.size();
  set_program(job, program);
  require(Index(outputs.size()) == job.output_count, "the formula has another number of outputs");
  const Strided whole = view(operands[0], false);
  std::fill_n(job.shape, kElementwiseAxes, 1);
  for (Index axis = 0; axis < whole.ndim; ++axis) {
    job.shape[job_axis(axis, whole.ndim)] = whole.shape[axis];
  }
  Operand* operand = job.operands;
  for (const py::handle given : operands) {
    if (PyTuple_Check(given.ptr())) {
      const auto [array, axis, shift] = given.cast<std::tuple<py::handle, Index, Index>>();
      require(axis >= 0 && axis < whole.ndim, "no such axis to shift");
      const Index length = std::max<Index>(whole.shape[axis], 1);
      *operand = operand_of(view(array, false), whole, false);
      operand->shifted_axis = job_axis(axis, whole.ndim);
      operand->shift = (shift % length + length) % length;
    } else if (Views::is_array(given)) {
      *operand = operand_of(view(given, false), whole, true);
    } else {
      *operand = {Storage::number, given.cast<double>(), nullptr, {}, -1, 0};
    }
    ++operand;
  }
  for (int o = 0; o < job.output_count; ++o) {
    job.outputs[o] = operand_of(view(outputs[o], true), whole, false);
    require(job.outputs[o].storage != Storage::truth, "an output must hold floats");
  }
  join_axes(job);
  return job;
}

}  // namespace pyinverse::bindings

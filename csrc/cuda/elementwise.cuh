// A formula for each element, with each thread's registers in shared memory.
#pragma once

#include "common/elementwise.hpp"
#include "cuda/block.cuh"

namespace pyinverse::cuda {

constexpr int kFormulaLanes = FormulaRuns::kElements / 4;
constexpr int kJoinWidth = 16;  // The lanes' totals are joined in so many parts.

// A block is a run. A thread is four of its elements, which share the decoding of each instruction.
template <class T>
struct EvaluateRun : Occupancy<kFormulaLanes, 4> {
  Elementwise job;
  FormulaRuns runs;
  double* totals;  // (totals, rows, runs of a row)

  PYINVERSE_INLINE int lanes() const { return whole_quads(runs.lines * runs.columns) / 4; }
  Index shared_bytes() const {
    return job.register_count * lanes() * sizeof(Quad<T>) +
           job.total_count * lanes() * sizeof(double) + arrays() * runs.lines * sizeof(char*);
  }

  PYINVERSE_INLINE void operator()(const Block& block) const {
    Quad<T>* const registers = block.memory<Quad<T>>();
    double* const sums = reinterpret_cast<double*>(registers + job.register_count * lanes());
    char** const starts = reinterpret_cast<char**>(sums + job.total_count * lanes());
    // Numbers of blocks have 31 bits, and such divisions are the quicker.
    const unsigned row = unsigned(block.number) / unsigned(runs.of_a_row);
    const unsigned run = unsigned(block.number) - row * unsigned(runs.of_a_row);
    const unsigned group = run / unsigned(runs.pieces);
    const Index top = Index(group) * runs.lines;
    const Index left = Index(run - group * unsigned(runs.pieces)) * runs.columns;
    const int height = clamped(runs.row_lines - top, runs.lines);
    const int width = clamped(job.shape[kLast] - left, runs.columns);

    const Divisor by_height(height), by_width(width);
    block.each(arrays() * height, [&](int t) {
      const int number = by_height.quotient(t);
      const int line = t - number * height;
      starts[number * runs.lines + line] = line_start(number, row * runs.row_lines + top + line);
    });
    block.each(lanes(), [&](int lane) {
      Places places;
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j) {
        const int i = lane + j * lanes();
        places.exists[j] = i < height * width;
        places.line[j] = places.exists[j] ? by_width.quotient(i) : 0;
        places.column[j] = left + (places.exists[j] ? i - places.line[j] * width : 0);
      }
      evaluate(places, starts, registers + lane, sums + lane);
    });
    if (job.total_count == 0) return;
    block.each(job.total_count * kJoinWidth, [&](unsigned t) {
      const int total = t / kJoinWidth;
      const int part = t % kJoinWidth;
      double* const own = sums + total * lanes();
      if (part < lanes()) own[part] = job.joiner(total).over(own, part, kJoinWidth, lanes());
    });
    block.each(job.total_count, [&](int total) {
      totals[total * runs.rows * runs.of_a_row + block.number] =
          job.joiner(total).over(sums + total * lanes(), 0, 1, clamped(lanes(), kJoinWidth));
    });
  }

 private:
  static constexpr int kLast = kElementwiseAxes - 1;

  // One that does not exist reads the run's first element, and is not written.
  struct Places {
    bool exists[4];
    int line[4];
    Index column[4];
  };

  PYINVERSE_INLINE int arrays() const { return job.operand_count + job.output_count; }

  // Of an operand or, after those, an output.
  PYINVERSE_INLINE char* line_start(int number, Index line) const {
    const Operand& array =
        number < job.operand_count ? job.operands[number] : job.outputs[number - job.operand_count];
    const Index plane = line / job.shape[2];
    const Index at[] = {plane / job.shape[1], plane % job.shape[1], line % job.shape[2]};
    char* start = array.data;
    PYINVERSE_UNROLL
    for (int axis = 0; axis < kLast; ++axis) {
      start += job.shifted(array, at, axis) * array.strides[axis];
    }
    return start;
  }

  PYINVERSE_INLINE void evaluate(const Places& places, char* const* starts, Quad<T>* registers,
                                 double* sums) const {
    const int pitch = lanes();
    for (int r = 0; r < job.operand_count; ++r, starts += runs.lines) {
      registers[r * pitch] = read(job.operands[r], starts, places);
    }
    for (int i = 0; i < job.instruction_count; ++i) {
      const Instruction& step = job.instructions[i];
      Quad<T> a = registers[step.a * pitch];
      Quad<T> b = registers[step.b * pitch];
      Quad<T> c = step.operation == Operation::where ? registers[step.c * pitch] : a;
      registers[step.target * pitch] = applied(step.operation, a, b, c);
    }
    for (int t = 0; t < job.total_count; ++t) {
      Quad<T> values = registers[job.total_registers[t] * pitch];
      double total = job.joiner(t).empty();
      PYINVERSE_UNROLL
      for (int j = 0; j < 4; ++j)
        total = places.exists[j] ? job.joiner(t)(total, values[j]) : total;
      sums[t * pitch] = total;
    }
    for (int o = 0; o < job.output_count; ++o, starts += runs.lines) {
      const Quad<T> values = registers[job.output_registers[o] * pitch];
      if (job.outputs[o].storage == Storage::float32) {
        write<float>(job.outputs[o], starts, places, values);
      } else {
        write<double>(job.outputs[o], starts, places, values);
      }
    }
  }

  PYINVERSE_INLINE Quad<T> read(const Operand& operand, char* const* starts,
                                const Places& places) const {
    if (operand.storage == Storage::float32) return read<float>(operand, starts, places);
    if (operand.storage == Storage::float64) return read<double>(operand, starts, places);
    if (operand.storage == Storage::truth) return read<char>(operand, starts, places);
    const T number = operand.number;
    return {{number, number, number, number}};
  }

  template <class Stored>
  PYINVERSE_INLINE Quad<T> read(const Operand& operand, char* const* starts,
                                const Places& places) const {
    const Index shift = operand.shifted_axis == kLast ? operand.shift : 0;
    Quad<T> values;
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) {
      Index column = places.column[j] + shift;
      if (column >= job.shape[kLast]) column -= job.shape[kLast];
      const char* const from = starts[places.line[j]] + column * operand.strides[kLast];
      values[j] = *reinterpret_cast<const Stored*>(from);
    }
    return values;
  }

  template <class Stored>
  PYINVERSE_INLINE static void write(const Operand& output, char* const* starts,
                                     const Places& places, Quad<T> values) {
    PYINVERSE_UNROLL
    for (int j = 0; j < 4; ++j) {
      char* const to = starts[places.line[j]] + places.column[j] * output.strides[kLast];
      if (places.exists[j]) *reinterpret_cast<Stored*>(to) = values[j];
    }
  }

  PYINVERSE_INLINE static Quad<T> applied(Operation operation, Quad<T> a, Quad<T> b, Quad<T> c) {
    const auto each = [](auto value) { return Quad<T>{{value(0), value(1), value(2), value(3)}}; };
    switch (operation) {
      case Operation::add:
        return each([&](int j) { return a[j] + b[j]; });
      case Operation::subtract:
        return each([&](int j) { return a[j] - b[j]; });
      case Operation::multiply:
        return each([&](int j) { return a[j] * b[j]; });
      case Operation::divide:
        return each([&](int j) { return a[j] / b[j]; });
      case Operation::minimum:
        return each([&](int j) { return b[j] < a[j] ? b[j] : a[j]; });
      case Operation::maximum:
        return each([&](int j) { return b[j] > a[j] ? b[j] : a[j]; });
      case Operation::less:
        return each([&](int j) { return T(a[j] < b[j]); });
      case Operation::where:
        return each([&](int j) { return a[j] != 0 ? b[j] : c[j]; });
      case Operation::absolute:
        return each([&](int j) { return std::abs(a[j]); });
      case Operation::sqrt:
        return each([&](int j) { return std::sqrt(a[j]); });
      case Operation::exp:
        return each([&](int j) { return std::exp(a[j]); });
      default:
        return each([&](int j) { return std::log(a[j]); });
    }
  }
};

// A block joins the runs of one total of one row.
struct JoinRuns {
  static constexpr Index kSharedBytes = kFormulaLanes * sizeof(double);
  Index sums;  // How many of the blocks make one.
  Index runs;
  const double* partial;
  double* totals;

  PYINVERSE_INLINE void operator()(const Block& block) const {
    const Joiner join{block.number < sums};
    double* const parts = block.memory<double>();
    const int lanes = clamped(runs, kFormulaLanes);
    const int width = clamped(lanes, kJoinWidth);
    const double* const own = partial + block.number * runs;
    block.each(lanes, [&](int lane) { parts[lane] = join.over(own, lane, lanes, runs); });
    block.each(width, [&](int part) { parts[part] = join.over(parts, part, width, lanes); });
    block.each(1, [&](int) { totals[block.number] = join.over(parts, 0, 1, width); });
  }
};

}  // namespace pyinverse::cuda

// Runs a formula on blocks that stay in the first-level cache, so each array is passed over once.
#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "cpu/formula.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
constexpr Index kBlockElements = 1024 / sizeof(T);

// One thread's registers.
template <class T>
class BlockEvaluator {
  using V = Vector<T>;
  static constexpr Index lanes = kLanes<T>, block = kBlockElements<T>;
  static constexpr Storage own_storage = sizeof(T) == 4 ? Storage::float32 : Storage::float64;
  static constexpr int last = kElementwiseAxes - 1;
  static constexpr Index kCachedBytes = 1 << 20;
  static constexpr Index kBytesAhead = 2 << 10;

 public:
  explicit BlockEvaluator(const Elementwise& job)
      : job_(job),
        memory_(job.register_count * block),
        writes_pairs_(has_complex_output(job)),
        machine_(job, registers_, memory_.data(), block) {
    const Index bytes = job.shape[0] * job.shape[1] * job.shape[2] * job.shape[3] * sizeof(T);
    is_streamed_ = bytes > kCachedBytes;
    for (int r = 0; r < job.register_count; ++r) registers_[r] = own(r);
    for (int r = 0; r < job.operand_count; ++r) {
      const Operand& operand = job.operands[r];
      if (operand.storage == Storage::number) std::fill_n(own(r), block, T(operand.number));
    }
  }

  // For `count` elements along the last axis from `at`. It joins them to each of `totals`.
  void run(const Index* at, Index count, double* totals) {
    for (int r = 0; r < job_.operand_count; ++r) {
      if (job_.operands[r].storage != Storage::number) read(r, at, count);
    }
    machine_.run(count);
    for (int t = 0; t < job_.total_count; ++t) {
      const T* const values = registers_[job_.total_registers[t]];
      const double own = t < job_.sum_count ? sum(values, count) : largest(values, count);
      totals[t] = job_.joiner(t)(totals[t], own);
    }
    if (writes_pairs_) return write_pairs(at, count);
    for (int o = 0; o < job_.output_count; ++o) {
      write(registers_[job_.output_registers[o]], job_.outputs[o], at, count);
    }
  }

 private:
  T* own(int r) const { return &memory_[r * block]; }

  // The hardware's own prefetching pauses while the instructions run.
  PYINVERSE_INLINE void prefetch(const char* from, Index stride, Index count) const {
    if (!is_streamed_ || stride > 16) return;
    const auto start = reinterpret_cast<std::uintptr_t>(from) + kBytesAhead;
    for (Index done = 0; done < count * stride; done += kCacheLine) {
      __builtin_prefetch(reinterpret_cast<const void*>(start + done));
    }
  }

  void read(int r, const Index* at, Index count) {
    const Operand& operand = job_.operands[r];
    const char* const from = job_.address(operand, at);
    const Index stride = operand.strides[last], first = job_.shifted(operand, at, last);
    const Index unwrapped = std::min(count, job_.shape[last] - first);
    prefetch(from, stride, count);
    if (stride == 0) {
      if (std::exchange(repeated_[r], from) == from) return;
      convert(operand, from, 1, own(r));
      std::fill_n(own(r), block, *own(r));
    } else if (operand.storage == own_storage && stride == sizeof(T) && unwrapped == count &&
               count % lanes == 0) {
      registers_[r] = reinterpret_cast<const T*>(from);
    } else {
      registers_[r] = own(r);
      convert(operand, from, unwrapped, own(r));
      convert(operand, from - first * stride, count - unwrapped, own(r) + unwrapped);
      std::fill_n(own(r) + count, -count & (lanes - 1), T(1));
    }
  }

  template <class From, class To>
  static void copy(const char* from, Index from_stride, Index count, char* to, Index to_stride) {
    const auto* __restrict source = reinterpret_cast<const From*>(from);
    auto* __restrict target = reinterpret_cast<To*>(to);
    const Index from_step = from_stride / Index{sizeof(From)};
    const Index to_step = to_stride / Index{sizeof(To)};
    if (from_step == 1 && to_step == 1) {
      for (Index i = 0; i < count; ++i) target[i] = To(source[i]);
    } else if (from_step == 2 && to_step == 1) {  // One part of complex numbers.
      for (Index i = 0; i < count; ++i) target[i] = To(source[2 * i]);
    } else {
      for (Index i = 0; i < count; ++i) target[i * to_step] = To(source[i * from_step]);
    }
  }

  static void convert(const Operand& operand, const char* from, Index count, T* to) {
    const auto convert = operand.storage == Storage::float32   ? copy<float, T>
                         : operand.storage == Storage::float64 ? copy<double, T>
                                                               : copy<std::uint8_t, T>;
    convert(from, operand.strides[last], count, reinterpret_cast<char*>(to), sizeof(T));
  }

  void write(const T* from, const Operand& output, const Index* at, Index count) const {
    prefetch(job_.address(output, at), output.strides[last], count);
    const auto convert = output.storage == Storage::float32 ? copy<T, float> : copy<T, double>;
    convert(reinterpret_cast<const char*>(from), sizeof(T), count, job_.address(output, at),
            output.strides[last]);
  }

  // Whether the outputs are the two parts of one array of complex numbers.
  static bool has_complex_output(const Elementwise& job) {
    if (job.output_count != 2) return false;
    const Operand &real = job.outputs[0], &imaginary = job.outputs[1];
    const Index size = real.storage == Storage::float32 ? sizeof(float) : sizeof(double);
    return real.storage == imaginary.storage && imaginary.data == real.data + size &&
           real.strides[last] == 2 * size &&
           std::equal(real.strides, real.strides + kElementwiseAxes, imaginary.strides);
  }

  template <class To>
  static void interleave(const T* __restrict real, const T* __restrict imaginary, Index count,
                         char* to) {
    To* __restrict pairs = reinterpret_cast<To*>(to);
    for (Index i = 0; i < count; ++i) {
      pairs[2 * i] = To(real[i]);
      pairs[2 * i + 1] = To(imaginary[i]);
    }
  }

  void write_pairs(const Index* at, Index count) const {
    const Operand& output = job_.outputs[0];
    const auto write = output.storage == Storage::float32 ? interleave<float> : interleave<double>;
    write(registers_[job_.output_registers[0]], registers_[job_.output_registers[1]], count,
          job_.address(output, at));
  }

  static double sum(const T* values, Index count) {
    V sums[2] = {};
    Index i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      sums[0] += load(values + i);
      sums[1] += load(values + i + lanes);
    }
    for (; i < count; i += lanes) sums[0] += keep_lanes<T>(load(values + i), 0, count - i);
    return lane_sum<T>(sums[0] + sums[1]);
  }

  static double largest(const T* values, Index count) {
    if (count < lanes) return *std::max_element(values, values + count);
    V most[2] = {load(values), load(values + count - lanes)};
    Index i = 0;
    for (; i + 2 * lanes <= count; i += 2 * lanes) {
      most[0] = larger(most[0], load(values + i));
      most[1] = larger(most[1], load(values + i + lanes));
    }
    if (i + lanes <= count) most[0] = larger(most[0], load(values + i));
    return across_lanes<T>(larger(most[0], most[1]), [](V a, V b) { return larger(a, b); });
  }

  const Elementwise& job_;
  Buffer<T> memory_;
  bool writes_pairs_;
  const T* registers_[kMostRegisters];
  const char* repeated_[kMostOperands] = {};  // What a broadcast operand's register is full of.
  FormulaMachine<T> machine_;
  bool is_streamed_;
};

// Rows are cut into the same chunks for any number of workers, so their totals are the same too.
template <class T>
void evaluate_elementwise(const Elementwise& job, const Threads& threads) {
  constexpr Index block = kBlockElements<T>, chunk_blocks = 32;
  const Index* const shape = job.shape;
  const Index line_blocks = ceil_div(shape[3], block);
  const Index row_blocks = shape[1] * shape[2] * line_blocks;
  const Index chunks = ceil_div(row_blocks, chunk_blocks);
  std::vector<double> partial(shape[0] * chunks * job.total_count);
  const double element_nanoseconds =
      0.01 * sizeof(T) *
      (job.instruction_count + 2 * job.operand_count + 2 * job.output_count + job.total_count);
  const double nanoseconds =
      element_nanoseconds * shape[1] * shape[2] * shape[3] / std::max<Index>(chunks, 1);
  parallel_for(threads, {shape[0] * chunks, nanoseconds, 0}, [&](Ranges& ranges) {
    BlockEvaluator<T> evaluator(job);
    for (Index item, end; ranges.next(item, end);) {
      for (; item < end; ++item) {
        const Index first = item % chunks * chunk_blocks, line = first / line_blocks;
        Index at[] = {item / chunks, line / shape[2], line % shape[2], first % line_blocks * block};
        double totals[kMostResults];
        for (int t = 0; t < job.total_count; ++t) totals[t] = job.joiner(t).empty();
        for (Index left = std::min(chunk_blocks, row_blocks - first); left > 0; --left) {
          const Index count = std::min(block, shape[3] - at[3]);
          evaluator.run(at, count, totals);
          at[3] += count;
          for (int axis = 3; axis > 1 && at[axis] == shape[axis]; --axis) {
            at[axis] = 0;
            ++at[axis - 1];
          }
        }
        std::copy_n(totals, job.total_count, partial.begin() + item * job.total_count);
      }
    }
  });
  for (int t = 0; t < job.total_count; ++t) {
    for (Index row = 0; row < shape[0]; ++row) {
      double total = job.joiner(t).empty();
      for (Index item = row * chunks; item < (row + 1) * chunks; ++item) {
        total = job.joiner(t)(total, partial[item * job.total_count + t]);
      }
      job.totals[t * shape[0] + row] = total;
    }
  }
}

}  // namespace pyinverse::PYINVERSE_ISA

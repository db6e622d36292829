// Runs a formula on blocks that stay in the first-level cache, so each array is passed over once.
#pragma once

#include <vector>

#include "common/buffer.hpp"
#include "cpu/formula.hpp"
#include "cpu/pool.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
constexpr Index kBlockElements = 4096 / sizeof(T);

// One thread's registers.
template <class T>
class BlockEvaluator {
  using Machine = FormulaMachine<T>;
  static constexpr Index lanes = kLanes<T>, block = kBlockElements<T>;
  static constexpr Index pass = Machine::kPassElements;
  static constexpr Storage own_storage = sizeof(T) == 4 ? Storage::float32 : Storage::float64;
  static constexpr int last = kElementwiseAxes - 1;
  static constexpr Index kCachedBytes = 1 << 20;
  static constexpr Index kBytesAhead = 2 << 10;

 public:
  explicit BlockEvaluator(const Elementwise& job)
      : job_(job),
        registers_(job.register_count * pass),
        copies_((job.operand_count + job.output_count) * block),
        writes_pairs_(has_complex_output(job)),
        machine_(job, registers_.data()) {
    const Index bytes = job.shape[0] * job.shape[1] * job.shape[2] * job.shape[3] * sizeof(T);
    is_streamed_ = bytes > kCachedBytes;
    for (int r = 0; r < job.operand_count; ++r) {
      const Operand& operand = job.operands[r];
      if (operand.storage == Storage::number) {
        std::fill_n(&registers_[r * pass], pass, T(operand.number));
      }
    }
  }

  // For `count` elements along the last axis from `at`. It joins them to each of `totals`.
  void run(const Index* at, Index count, double* totals) {
    // Only whole vectors can be worked on in place, so a ragged end is taken apart.
    const Index end = count % lanes && count > pass ? count % pass : 0;
    run_span(at, count - end, totals);
    const Index further[] = {at[0], at[1], at[2], at[3] + count - end};
    if (end) run_span(further, end, totals);
  }

 private:
  T* operand_copy(int r) const { return &copies_[r * block]; }
  T* output_copy(int o) const { return operand_copy(job_.operand_count + o); }

  static bool is_direct(const Operand& array, Index count) {
    return array.storage == own_storage && array.strides[last] == sizeof(T) && count % lanes == 0;
  }

  // The hardware's own prefetching pauses while the instructions run.
  struct Stream {
    std::uintptr_t ahead;
    Index stride;

    PYINVERSE_INLINE void prefetch(Index at, Index count) const {
      for (Index done = at * stride; done < (at + count) * stride; done += kCacheLine) {
        __builtin_prefetch(reinterpret_cast<const void*>(ahead + done));
      }
    }
  };

  // An array that is also written, or is the other part of a complex one, is fetched once.
  void add_stream(const char* start, Index stride, Index bytes_ahead) {
    if (!is_streamed_ || stride <= 0 || stride > 16) return;
    const auto ahead = reinterpret_cast<std::uintptr_t>(start) + bytes_ahead;
    const auto is_same = [&](const Stream& other) { return ahead - other.ahead < kCacheLine; };
    if (std::none_of(streams_, streams_end_, is_same)) *streams_end_++ = {ahead, stride};
  }

  void run_span(const Index* at, Index count, double* totals) {
    streams_end_ = streams_;
    for (int r = 0; r < job_.operand_count; ++r) {
      if (job_.operands[r].storage != Storage::number) read(r, at, count);
    }
    for (int o = 0; o < job_.output_count; ++o) {
      const Operand& output = job_.outputs[o];
      char* const own = job_.address(output, at);
      machine_.set_output(o, is_direct(output, count) ? reinterpret_cast<T*>(own) : output_copy(o));
      add_stream(own, output.strides[last], kBytesAhead);
    }
    machine_.run(count, totals, [this](Index first, Index elements) {
      for (const Stream* own = streams_; own != streams_end_; ++own) own->prefetch(first, elements);
    });
    if (writes_pairs_) return write_pairs(at, count);
    for (int o = 0; o < job_.output_count; ++o) {
      if (!is_direct(job_.outputs[o], count)) write(output_copy(o), job_.outputs[o], at, count);
    }
  }

  void read(int r, const Index* at, Index count) {
    const Operand& operand = job_.operands[r];
    const char* const from = job_.address(operand, at);
    const Index stride = operand.strides[last], first = job_.shifted(operand, at, last);
    const Index unwrapped = std::min(count, job_.shape[last] - first);
    if (Machine::is_repeated(operand)) {
      if (std::exchange(repeated_[r], from) == from) return;
      T value;
      convert(operand, from, 1, &value);
      std::fill_n(&registers_[r * pass], pass, value);
    } else if (is_direct(operand, count) && unwrapped == count) {
      machine_.set_operand(r, reinterpret_cast<const T*>(from));
      add_stream(from, stride, kBytesAhead);
    } else {
      add_stream(from, stride, std::max(count * stride, kBytesAhead));  // It is read all at once.
      T* const own = operand_copy(r);
      convert(operand, from, unwrapped, own);
      if (unwrapped < count) {
        convert(operand, from - first * stride, count - unwrapped, own + unwrapped);
      }
      std::fill_n(own + count, -count & (lanes - 1), T(1));
      machine_.set_operand(r, own);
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
    write(output_copy(0), output_copy(1), count, job_.address(output, at));
  }

  const Elementwise& job_;
  Buffer<T> registers_;
  Buffer<T> copies_;  // A block for each array that cannot be worked on in place.
  bool writes_pairs_;
  const char* repeated_[kMostOperands] = {};  // What a broadcast operand's register is full of.
  Machine machine_;
  bool is_streamed_;
  Stream streams_[kMostOperands + kMostResults], *streams_end_;
};

// Rows are cut into the same chunks for any number of workers, so their totals are the same too.
template <class T>
void evaluate_elementwise(const Elementwise& job, const Threads& threads) {
  constexpr Index block = kBlockElements<T>, chunk_blocks = 8;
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

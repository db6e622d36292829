// Vectors of VECTOR_BYTES, by the GCC and Clang vector extensions.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "common/portable.hpp"

namespace pyinverse::PYINVERSE_ISA {

template <class T>
struct VectorOf {
  typedef T type __attribute__((vector_size(VECTOR_BYTES)));
};

template <class T>
using Vector = typename VectorOf<T>::type;

template <class T>
using LaneInt = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;

template <class T>
using Mask = Vector<LaneInt<T>>;

template <class T>
constexpr int kLanes = VECTOR_BYTES / sizeof(T);

template <class T>
PYINVERSE_INLINE Vector<T> load(const T* from) {
  Vector<T> v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

template <class T>
PYINVERSE_INLINE void store(T* to, Vector<T> v) {
  typedef T Unaligned __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(T))));
  *reinterpret_cast<Unaligned*>(to) = v;
}

// Stores the first `count` lanes, for count < kLanes<T>.
template <class T>
PYINVERSE_INLINE void store_first(T* to, Vector<T> v, Index count) {
  T lanes[kLanes<T>];
  store(lanes, v);
  const T* from = lanes;
  PYINVERSE_UNROLL
  for (int piece = kLanes<T> / 2; piece > 0; piece /= 2) {
    if (count & piece) {
      std::memcpy(to, from, piece * sizeof(T));
      to += piece;
      from += piece;
    }
  }
}

template <class T>
PYINVERSE_INLINE Vector<T> broadcast(T value) {
  return value - Vector<T>{};
}

// Stops the compiler from loading a value anew for each of its uses.
template <class V>
PYINVERSE_INLINE void keep_in_register([[maybe_unused]] V& v) {
#if defined(__AVX512F__) || (defined(__AVX2__) && VECTOR_BYTES == 32)
  asm("" : "+v"(v));
#endif
}

// Stops the compiler from spending a register on each offset from a pointer.
template <class Pointer>
PYINVERSE_INLINE Pointer opaque(Pointer pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <class T>
PYINVERSE_INLINE Mask<T> lane_numbers() {
  Mask<T> numbers;
  PYINVERSE_UNROLL
  for (int lane = 0; lane < kLanes<T>; ++lane) numbers[lane] = lane;
  return numbers;
}

// Zeroes the lanes outside [begin, end).
template <class T>
PYINVERSE_INLINE Vector<T> keep_lanes(Vector<T> v, LaneInt<T> begin, LaneInt<T> end) {
  const Mask<T> lane = lane_numbers<T>();
  return (Vector<T>)((Mask<T>)v & (lane >= begin) & (lane < end));
}

// Remembers whether it was shown a NaN or an infinity, in which case v - v is not zero.
template <class T>
class FiniteCheck {
 public:
  PYINVERSE_INLINE void see(Vector<T> v) { bits_ |= (Mask<T>)(v - v); }
  PYINVERSE_INLINE void merge(const FiniteCheck& other) { bits_ |= other.bits_; }
  bool all_finite() const {
    const auto values = (Vector<T>)bits_;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      if (values[lane] != 0) return false;
    }
    return true;
  }

 private:
  Mask<T> bits_{};
};

// Lane i of the result is lane Pattern::source(i) of a and b laid end to end.
template <class T, class Pattern, int... lane>
PYINVERSE_INLINE Vector<T> shuffle(Vector<T> a, Vector<T> b, std::integer_sequence<int, lane...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pattern::source(lane)...);
#else
  return __builtin_shuffle(a, b, Mask<T>{Pattern::source(lane)...});
#endif
}

template <int lanes>
struct Reversal {
  static constexpr int source(int lane) { return lanes - 1 - lane; }
};

template <class T>
PYINVERSE_INLINE Vector<T> reversed(Vector<T> v) {
  return shuffle<T, Reversal<kLanes<T>>>(v, v, std::make_integer_sequence<int, kLanes<T>>{});
}

// Within each span of lanes, alternates runs of `run` lanes from one half of a and of b.
template <int lanes, int span, int run, int half>
struct Interleave {
  static constexpr int source(int lane) {
    const int within = lane % span, turn = within / run;
    return turn % 2 * lanes + lane - within + half * span / 2 + turn / 2 * run + within % run;
  }
};

template <class T, int span, int run, int half>
PYINVERSE_INLINE Vector<T> interleave(Vector<T> a, Vector<T> b) {
  return shuffle<T, Interleave<kLanes<T>, span, run, half>>(
      a, b, std::make_integer_sequence<int, kLanes<T>>{});
}

// Runs of `run` lanes: every other one of a, and then of b.
template <int run, int first>
struct EveryOtherRun {
  static constexpr int source(int lane) { return (lane / run * 2 + first) * run + lane % run; }
};

// Transposes the square blocks of `span` rows and lanes.
template <class T, int span>
PYINVERSE_INLINE void transpose_within_blocks(Vector<T>* rows) {
  PYINVERSE_UNROLL
  for (int round = 1; round < span; round *= 2) {
    Vector<T> mixed[kLanes<T>];
    PYINVERSE_UNROLL
    for (int pair = 0; pair < kLanes<T> / 2; ++pair) {
      const int block = pair / (span / 2) * span, row = pair % (span / 2);
      const Vector<T> a = rows[block + row], b = rows[block + row + span / 2];
      mixed[block + 2 * row] = interleave<T, span, 1, 0>(a, b);
      mixed[block + 2 * row + 1] = interleave<T, span, 1, 1>(a, b);
    }
    PYINVERSE_UNROLL
    for (int row = 0; row < kLanes<T>; ++row) rows[row] = mixed[row];
  }
}

// Moves each such block to its transposed place.
template <class T, int span>
PYINVERSE_INLINE void transpose_blocks(Vector<T>* rows) {
  constexpr int lanes = kLanes<T>;
  constexpr auto numbers = std::make_integer_sequence<int, lanes>{};
  PYINVERSE_UNROLL
  for (int round = span; round < lanes; round *= 2) {
    Vector<T> mixed[lanes];
    PYINVERSE_UNROLL
    for (int row = 0; row < lanes / 2; ++row) {
      const int first = row / span * 2 * span + row % span;
      const Vector<T> a = rows[first], b = rows[first + span];
      mixed[row] = shuffle<T, EveryOtherRun<span, 0>>(a, b, numbers);
      mixed[row + lanes / 2] = shuffle<T, EveryOtherRun<span, 1>>(a, b, numbers);
    }
    PYINVERSE_UNROLL
    for (int row = 0; row < lanes; ++row) rows[row] = mixed[row];
  }
}

// Transposes kLanes<T> vectors. Shuffles within 16 bytes are the cheap ones, hence two stages.
template <class T>
PYINVERSE_INLINE void transpose(Vector<T>* rows) {
  constexpr int narrow = 16 / sizeof(T);
  transpose_within_blocks<T, narrow>(rows);
  transpose_blocks<T, narrow>(rows);
}

}  // namespace pyinverse::PYINVERSE_ISA

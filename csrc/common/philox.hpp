// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and the samplers' draws from it.
//
// The counter is (element / 4, step, chain, purpose), so a draw depends on nothing but its place:
// not on the back end, the threads, or how the work was cut up.
#pragma once

#include "common/elementary.hpp"

namespace pyinverse {

enum Purpose : std::uint32_t { kProposal, kAcceptance };

template <class Ops>
PYINVERSE_INLINE void philox(typename Ops::Word (&words)[4], std::uint64_t key) {
  auto key0 = std::uint32_t(key), key1 = std::uint32_t(key >> 32);
  PYINVERSE_UNROLL
  for (int round = 0; round < 10; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
    typename Ops::Word high0, low0, high1, low1;
    Ops::multiply(words[0], 0xD2511F53, high0, low0);
    Ops::multiply(words[2], 0xCD9E8D57, high1, low1);
    words[0] = high1 ^ words[1] ^ key0;
    words[2] = high0 ^ words[3] ^ key1;
    words[1] = low1;
    words[3] = low0;
  }
}

// Within (0, 1].
template <class Ops>
PYINVERSE_INLINE typename Ops::Float to_uniform(typename Ops::Word word) {
  return (Ops::to_float(word >> 1) + 0.5f) * 0x1p-31f;
}

// Box and Muller's transform. An angle's last bit picks its half of the circle.
template <class Ops, class Word = typename Ops::Word, class Float = typename Ops::Float>
PYINVERSE_INLINE void four_normals(std::uint64_t key, Word block, std::uint32_t step, Word chain,
                                   Float (&normals)[4]) {
  Word words[4] = {block, Word{} + step, chain, Word{} + std::uint32_t{kProposal}};
  philox<Ops>(words, key);
  PYINVERSE_UNROLL
  for (int i = 0; i < 4; i += 2) {
    const Float radius = Ops::root(-2.0f * logarithm<Ops>(to_uniform<Ops>(words[i])));
    const Float signed_radius =
        reinterpreted<Float>(reinterpreted<Word>(radius) ^ words[i + 1] << 31);
    Float sine, cosine;
    sine_and_cosine((to_uniform<Ops>(words[i + 1]) - 0.5f) * 3.14159265359f, sine, cosine);
    normals[i] = signed_radius * cosine;
    normals[i + 1] = signed_radius * sine;
  }
}

template <class Ops, class Word = typename Ops::Word>
PYINVERSE_INLINE typename Ops::Float acceptance_uniform(std::uint64_t key, std::uint32_t step,
                                                        Word chain) {
  Word words[4] = {Word{}, Word{} + step, chain, Word{} + std::uint32_t{kAcceptance}};
  philox<Ops>(words, key);
  return to_uniform<Ops>(words[0]);
}

}  // namespace pyinverse

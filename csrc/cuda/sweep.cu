// Sizes each launch of SweepKernels.
#include "cuda/product.cuh"
#include "cuda/sweep.cuh"

namespace pyinverse::cuda {
namespace {

template <class T>
using LargeGroups = FusedSweep<T, 16>;
template <class T>
using SmallGroups = FusedSweep<T, 2>;

// With fewer chains, or longer ones, large groups would leave most of the card idle.
constexpr Index kManyChains = 512;
constexpr Index kShortChain = 64;
// With fewer, a deep product is quicker in small tiles, which hold more of the depth at once.
constexpr Index kManyTiles = 64;

template <class Kernel, class T>
void launch_groups(const Launch& how, const Sweep<T>& sweep, const std::vector<Index>& widths) {
  const Kernel kernel{{}, sweep, typename Kernel::Sizes(widths)};
  launch(how, ceil_div(sweep.chains, Kernel::kColumns / 2), kChainThreads, kernel.sizes.bytes(),
         kernel);
}

template <class T>
void launch_step(const Launch& how, const WideStep<T>& kernel) {
  launch(how, kernel.s.chains, kernel.s.n, WideStep<T>::Group::kScratchBytes, kernel);
}

}  // namespace

template <class T>
Index SweepKernels<T>::sweep_bytes(const std::vector<Index>& widths) {
  return typename SmallGroups<T>::Sizes(widths).bytes();
}

template <class T>
void SweepKernels<T>::sweep(const Launch& how, const Sweep<T>& sweep) {
  std::vector<Index> widths{sweep.n};
  for (int l = 0; l < sweep.depth; ++l) widths.push_back(sweep.layers[l].outputs);
  const bool fits = typename LargeGroups<T>::Sizes(widths).bytes() <= how.shared_bytes;
  if (fits && sweep.chains >= kManyChains && sweep.n <= kShortChain) {
    launch_groups<LargeGroups<T>>(how, sweep, widths);
  } else {
    launch_groups<SmallGroups<T>>(how, sweep, widths);
  }
}

template <class T>
void SweepKernels<T>::start_chains(const Launch& how, const Sweep<T>& sweep,
                                   const SweepScratch<T>& scratch) {
  launch_step(how, WideStep<T>{{}, sweep, scratch, true});
}

template <class T>
void SweepKernels<T>::advance_chains(const Launch& how, const Sweep<T>& sweep,
                                     const SweepScratch<T>& scratch) {
  launch_step(how, WideStep<T>{{}, sweep, scratch, false});
}

template <class T>
void SweepKernels<T>::multiply(const Launch& how, const Product<T>& product) {
  const auto run = [&](const auto& kernel) {
    launch(how, kernel.blocks(), kernel.kThreads, kernel.kSharedBytes, kernel);
  };
  const TiledProduct<T, 32, 256> large{{}, product};
  const TiledProduct<T, 16, 512> small{{}, product};
  const bool is_thin = large.blocks() < kManyTiles && product.depth > 4 * large.kDepth;
  is_thin&& small.kSharedBytes <= how.shared_bytes ? run(small) : run(large);
}

template <class T>
void SweepKernels<T>::activate_rows(const Launch& how, T* x, Index rows, Index columns,
                                    const T* bias, Activation activation) {
  launch(how, rows, columns, 0, ActivateRows<T>{x, int(columns), bias, activation});
}

template struct SweepKernels<float>;
template struct SweepKernels<double>;

}  // namespace pyinverse::cuda

// Picks the method that shrinks a job's blocks.
#include "cuda/shrink.cuh"

namespace pyinverse::cuda {
namespace {

// The last method is launched whether or not it fits, so that the launch says what is wrong.
template <class T, class Method, class... Others>
void shrink_by_first(const Launch& how, const BlockShrinkage<T>& job) {
  const ShrinkTile<T, Method> kernel(job, how.shared_bytes);
  if constexpr (sizeof...(Others) > 0) {
    if (!Method::serves(job.block) || kernel.shared_bytes() > how.shared_bytes)
      return shrink_by_first<T, Others...>(how, job);
  }
  launch(how, kernel.blocks(), Method::kThreads, kernel.shared_bytes(), kernel);
}

}  // namespace

template <class T>
void shrink_blocks(const Launch& how, const BlockShrinkage<T>& job) {
  shrink_by_first<T, ShrinkInRegisters<T, 1, 5>, ShrinkInRegisters<T, 4, 4>, ShrinkByProducts<T, 4>,
                  ShrinkByProducts<T, 1>>(how, job);
}

template void shrink_blocks(const Launch&, const BlockShrinkage<float>&);
template void shrink_blocks(const Launch&, const BlockShrinkage<double>&);

}  // namespace pyinverse::cuda

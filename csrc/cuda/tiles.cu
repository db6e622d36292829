// The tiles that are compiled, and their launches.
#include <tuple>

#include "cuda/tiles.cuh"

namespace pyinverse::cuda {
namespace {

// After the rows and radices: the tiles in a block, its threads, and the resident blocks.
template <class T>
struct Compiled;

template <>
struct Compiled<float> {
  using All = std::tuple<FftTiles<float, Levels<1, 9, 16>, 8, 128, 8>,
                         FftTiles<float, Levels<1, 16, 16>, 8, 128, 6>,
                         FftTiles<float, Levels<1, 32, 16>, 8, 128, 4>,
                         FftTiles<float, Levels<1, 8, 16, 16>, 1, 128, 6>,
                         FftTiles<float, Levels<1, 32, 16, 16>, 1, 256, 2>,
                         FftTiles<float, Levels<64, 32, 4, 16>, 2, 128, 4>,
                         FftTiles<float, Levels<64, 32, 16, 16>, 1, 256, 2>,
                         FftTiles<float, Levels<128, 8, 8, 8, 16>, 1, 512, 2>>;
};

// A butterfly of 32 would not fit a thread's registers.
template <>
struct Compiled<double> {
  using All = std::tuple<FftTiles<double, Levels<1, 9, 16>, 8, 128, 4>,
                         FftTiles<double, Levels<1, 4, 8, 16>, 4, 128, 3>,
                         FftTiles<double, Levels<1, 8, 16, 16>, 1, 128, 3>,
                         FftTiles<double, Levels<1, 16, 16, 16>, 1, 256, 2>,
                         FftTiles<double, Levels<64, 4, 8, 4, 16>, 1, 128, 3>,
                         FftTiles<double, Levels<128, 8, 8, 8, 16>, 1, 512, 1>>;
};

TiledAxis tiled_axis(const Correlation& s, int axis) {
  return {s.in[axis],        s.out[axis],       s.offset[axis],
          int(s.taps[axis]), int(s.step[axis]), unsigned(ceil_div(s.out[axis], s.step[axis]))};
}

}  // namespace

template <class T>
std::vector<TileShape> TileKernels<T>::shapes() {
  return std::apply([](auto... kernel) { return std::vector<TileShape>{kernel.shape()...}; },
                    typename Compiled<T>::All{});
}

template <class T>
void TileKernels<T>::correlate(const Launch& how, int kind, const Correlation& shape,
                               const T* twiddles, const T* spectra, const Signals<T>& signals) {
  const bool planar = shape.tile[1] > 1;
  const TiledAxis rows = planar ? tiled_axis(shape, 1) : TiledAxis{1, 1, 0, 1, 1, 1};
  const TiledAxis columns = tiled_axis(shape, 2);
  const Index slices = shape.in[0] * (planar ? 1 : shape.in[1]);
  const Index tiles = signals.batch * slices * rows.tiles * columns.tiles;
  if (tiles > kMostBlocks) throw std::invalid_argument("too many tiles for one launch");
  const TiledJob<T> job{rows,
                        columns,
                        shape.boundary,
                        unsigned(slices),
                        unsigned(tiles),
                        reinterpret_cast<const Packed<T>*>(twiddles),
                        reinterpret_cast<const Packed<T>*>(spectra),
                        signals};
  int index = 0;
  const auto launch_if_chosen = [&](auto kernel) {
    if (index++ != kind) return;
    kernel.job = job;
    launch(how, ceil_div(tiles, kernel.kTiles), kernel.kThreads, kernel.kSharedBytes, kernel);
  };
  std::apply([&](auto... kernel) { (launch_if_chosen(kernel), ...); }, typename Compiled<T>::All{});
}

template struct TileKernels<float>;
template struct TileKernels<double>;

}  // namespace pyinverse::cuda

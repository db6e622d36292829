#include "bindings/support.hpp"

namespace pyinverse::bindings {
namespace {

template <class T>
struct BoundCorrelator {
  Correlation shape;
  py::array taps;  // Kept alive for the kernel.
  Index filters;
  std::unique_ptr<Correlator<T>> kernel;

  bool apply(const py::array& x, const py::array& out, const std::optional<py::array>& which,
             int workers) const {
    const Index batch = x.size() / volume(shape.in);
    const T* source = const_view<T>(x, batch * volume(shape.in));
    T* target = mutable_view<T>(out, batch * volume(shape.out));
    const std::int64_t* choice = choice_view(which, batch, filters);
    return without_gil(workers, [&](const Threads& threads) {
      return kernel->apply(source, target, batch, choice, threads);
    });
  }
};

void check(const Correlation& shape) {
  for (int axis = 0; axis < 3; ++axis) {
    const Index step = shape.step[axis], taps = shape.taps[axis];
    require(std::min({shape.in[axis], shape.out[axis], taps, step}) > 0,
            "a correlation's lengths must be positive");
    require(shape.tile[axis] >= (shape.by_fft ? std::max(step, taps) : step + taps - 1),
            "a correlation's tile is too short for its step");
  }
}

template <class T>
BoundCorrelator<T> make_correlator(const KernelTable<T>& table, const py::array& taps, Extent in,
                                   Extent out, Extent offset, int boundary, bool by_fft,
                                   Extent tile, Extent step) {
  require(taps.ndim() == 4 && taps.shape(0) > 0, "taps must be (filters, k0, k1, k2)");
  require(boundary >= 0 && boundary <= int(Boundary::nearest), "no such boundary");
  const Extent lengths{taps.shape(1), taps.shape(2), taps.shape(3)};
  const Correlation shape{in, out, lengths, offset, tile, step, Boundary(boundary), by_fft};
  check(shape);
  const Index filters = taps.shape(0);
  const T* data = const_view<T>(taps, taps.size());
  return {shape, taps, filters, without_gil(1, [&](const Threads&) {
            return table.kernels.correlator(shape, data, filters);
          })};
}

}  // namespace

template <class T>
void bind_correlation(py::class_<KernelTable<T>>& table) {
  py::class_<BoundCorrelator<T>>(table, "Correlator").def("apply", &BoundCorrelator<T>::apply);
  table.def("correlator", &make_correlator<T>);
}

template void bind_correlation(py::class_<KernelTable<float>>&);
template void bind_correlation(py::class_<KernelTable<double>>&);

}  // namespace pyinverse::bindings

#include "bindings/lone.hpp"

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

template <class T>
py::object lone_correlator(const py::object& bound, const LoneShape& in_shape,
                           const LoneShape& out_shape) {
  const auto& own = bound.cast<const BoundCorrelator<T>&>();
  require(size_of(in_shape) == volume(own.shape.in) && size_of(out_shape) == volume(own.shape.out),
          "these are not the correlation's shapes");
  return lone_function([bound, &own, in_shape, out_shape](py::handle given) -> py::object {
    const T* const x = plain_data<T>(given, in_shape);
    if (!x) return py::none();
    return filled_array<T>(
        out_shape, [&](T* out) { return own.kernel->apply(x, out, 1, nullptr, kThisThread); });
  });
}

template <class T>
BoundCorrelator<T> make_correlator(const KernelTable<T>& table, const CorrelationFields& fields,
                                   const py::array& taps, bool by_lanes) {
  Correlation shape = correlation_of(fields);
  shape.by_lanes = by_lanes;
  const Index filters = taps.shape(0);
  require(filters > 0, "there must be a filter");
  if (by_lanes) {
    const auto is_row = [](const Extent& extent) { return volume(extent) == extent[2]; };
    require(filters == 1 && is_row(shape.in) && is_row(shape.tile) && shape.step == shape.out,
            "lanes need one filter, and signals that are one tile of one row");
  }
  const T* data = const_view<T>(taps, filters * volume(shape.taps));
  return {shape, taps, filters, without_gil(1, [&](const Threads&) {
            return table.kernels.correlator(shape, data, filters);
          })};
}

}  // namespace

template <class T>
void bind_correlation(py::class_<KernelTable<T>>& table) {
  py::class_<BoundCorrelator<T>>(table, "Correlator")
      .def("apply", &BoundCorrelator<T>::apply)
      .def("lone", &lone_correlator<T>);
  table.def("correlator", &make_correlator<T>);
}

template void bind_correlation(py::class_<KernelTable<float>>&);
template void bind_correlation(py::class_<KernelTable<double>>&);

}  // namespace pyinverse::bindings

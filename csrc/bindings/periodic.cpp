// The kernels of the solvers on a periodic grid.
#include <pybind11/complex.h>

#include "bindings/elementwise.hpp"
#include "bindings/support.hpp"

namespace pyinverse::bindings {
namespace {

using Arrays = std::vector<py::array>;

template <class T>
bool holds(const py::handle& array) {
  return py::isinstance<py::array_t<T, 0>>(array);
}

void require_aligned(const py::array& array) {
  require(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_, "a kernel needs aligned arrays");
}

template <class T>
struct BoundFourier {
  Extent grid;
  std::unique_ptr<Fourier<T>> kernel;

  // For (signals, ...) arrays with one to three more axes.
  Corner<T> corner_of(const py::array& array, Index signals, bool is_written) const {
    const Index ndim = array.ndim() - 1;
    require(holds<T>(array) && ndim >= 1 && ndim <= 3 && array.shape(0) == signals,
            "signals must be alike in number, and of the kernel's own type");
    require(!is_written || array.writeable(), "a kernel cannot write to a read-only array");
    require_aligned(array);
    Extent shape{1, 1, 1}, strides{};
    for (Index axis = 0; axis < ndim; ++axis) {
      shape[3 - ndim + axis] = array.shape(axis + 1);
      strides[3 - ndim + axis] = array.strides(axis + 1) / Index{sizeof(T)};
    }
    require(shape[0] <= grid[0] && shape[1] <= grid[1] && shape[2] <= grid[2],
            "signals must fit the grid");
    require(strides[2] == 1 || shape[2] == 1 || array.size() == 0,
            "the samples of a line must be neighbours");
    auto* const data = static_cast<T*>(const_cast<void*>(array.data()));
    return {data, shape, array.strides(0) / Index{sizeof(T)}, strides[0], strides[1]};
  }

  Spectrum<T> spectrum_of(const py::array& array, Index signals) const {
    const Index frequencies = grid[0] * grid[1] * (grid[2] / 2 + 1);
    const Index stride = array.size() == frequencies ? 0 : frequencies;
    const Index count = stride ? signals * frequencies : frequencies;
    if (holds<T>(array)) return {const_cast<T*>(const_view<T>(array, count)), false, stride};
    const auto* const data = const_view<std::complex<T>>(array, count);
    return {const_cast<T*>(reinterpret_cast<const T*>(data)), true, stride};
  }

  // `gains` is (outputs, inputs), flattened.
  void filter(const Arrays& inputs, const Arrays& gains, const Arrays& outputs, int workers) const {
    Filtering<T> job{};
    job.input_count = inputs.size();
    job.output_count = outputs.size();
    const int columns = std::max(job.input_count, 1), rows = std::max(job.output_count, 1);
    const bool is_one_way = inputs.empty() || outputs.empty();
    require(
        is_one_way ? inputs.size() + outputs.size() == 1 : std::max(rows, columns) <= kMostChannels,
        "a filter has one or two channels");
    require(Index(gains.size()) == rows * columns, "each pair of channels needs gains");
    job.signals = (inputs.empty() ? outputs : inputs)[0].shape(0);
    for (int i = 0; i < job.input_count; ++i) {
      job.inputs[i] = corner_of(inputs[i], job.signals, false);
    }
    for (int o = 0; o < job.output_count; ++o) {
      job.outputs[o] = corner_of(outputs[o], job.signals, true);
    }
    for (int g = 0; g < rows * columns; ++g) {
      job.gains[g / columns][g % columns] = spectrum_of(gains[g], job.signals);
    }
    if (outputs.empty()) {
      mutable_view<std::complex<T>>(gains[0], job.signals * grid[0] * grid[1] * (grid[2] / 2 + 1));
    }
    without_gil(workers, [&](const Threads& threads) { kernel->run(job, threads); });
  }
};

template <class T>
BoundFourier<T> make_fourier(const KernelTable<T>& table, const Extent& grid) {
  return {grid, without_gil(1, [&](const Threads&) { return table.kernels.fourier(grid); })};
}

struct StridedViews {
  static bool is_array(const py::handle& given) { return py::isinstance<py::array>(given); }
  static Strided strided(const py::handle& given, bool is_written);
};

Strided StridedViews::strided(const py::handle& given, bool is_written) {
  require(is_array(given), "an operand must be a number or an array");
  const auto array = py::reinterpret_borrow<py::array>(given);
  Strided view{
      Storage::truth, static_cast<char*>(const_cast<void*>(array.data())), array.ndim(), {}, {}};
  if (holds<float>(array)) {
    view.storage = Storage::float32;
  } else if (holds<double>(array)) {
    view.storage = Storage::float64;
  } else {
    require(holds<bool>(array), "an operand must hold floats or truth values");
  }
  require(view.ndim <= kElementwiseAxes, "an operand has too many axes");
  require(!is_written || array.writeable(), "a kernel cannot write to a read-only array");
  require_aligned(array);
  std::copy_n(array.shape(), view.ndim, view.shape);
  std::copy_n(array.strides(), view.ndim, view.strides);
  return view;
}

template <class T>
void elementwise(const KernelTable<T>& table, const ProgramFields& program,
                 const py::tuple& operands, const py::tuple& outputs,
                 const std::optional<py::array>& totals, int workers) {
  Elementwise job = elementwise_of<StridedViews>(program, operands, outputs);
  require(totals || job.total_count == 0, "the formula's totals need an array");
  job.totals = totals ? mutable_view<double>(*totals, job.total_count * job.shape[0]) : nullptr;
  without_gil(workers, [&](const Threads& threads) { table.kernels.elementwise(job, threads); });
}

template <class T>
void levinson(const KernelTable<T>& table, const py::array& columns, const py::array& sides,
              int workers) {
  require(columns.ndim() == 2 && sides.ndim() == 3, "columns must have two axes, and sides three");
  const Index width = columns.shape(0), systems = columns.shape(1), rows = sides.shape(0);
  const auto* const first =
      reinterpret_cast<const double*>(const_view<std::complex<double>>(columns, width * systems));
  auto* const solved =
      reinterpret_cast<T*>(mutable_view<std::complex<T>>(sides, rows * width * systems));
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.levinson(first, width, systems, solved, rows, threads);
  });
}

}  // namespace

template <class T>
void bind_periodic(py::class_<KernelTable<T>>& table) {
  py::class_<BoundFourier<T>>(table, "Fourier").def("filter", &BoundFourier<T>::filter);
  table.def("fourier", &make_fourier<T>);
  table.def("elementwise", &elementwise<T>);
  table.def("levinson", &levinson<T>);
}

template void bind_periodic(py::class_<KernelTable<float>>&);
template void bind_periodic(py::class_<KernelTable<double>>&);

}  // namespace pyinverse::bindings

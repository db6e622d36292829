#include "bindings/support.hpp"

namespace pyinverse::bindings {
namespace {

bool has_shape(const py::array& array, std::initializer_list<Index> shape) {
  return std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim());
}

// The arguments are the fields of WhittleFit in pyinverse/backends/contract.py.
void whittle(const KernelTable<double>& table, const py::array& place, const py::array& gain,
             const py::array& colour, const py::array& power, const py::array& weight,
             const py::array& penalties, double signal_pull, double noise_pull, double tolerance,
             Index iterations, const py::array& levels, const py::array& scores, int workers) {
  require(levels.ndim() == 2 && levels.shape(1) >= 4 && levels.shape(1) % 2 == 0,
          "levels must have shape (rows, 2 knots), with at least two knots");
  WhittleFit fit{};
  fit.rows = levels.shape(0);
  fit.knots = levels.shape(1) / 2;
  fit.cells = place.size();
  const auto by_cell = [&](const py::array& array) {
    require(has_shape(array, {fit.rows, fit.cells}),
            "gain, colour, power and weight must have shape (rows, cells)");
    return const_view<double>(array, fit.rows * fit.cells);
  };
  require(has_shape(penalties, {2 * fit.knots, 2, 6}), "penalties must have shape (2 knots, 2, 6)");
  require(has_shape(scores, {fit.rows, 3}), "scores must have shape (rows, 3)");
  fit.place = const_view<double>(place, fit.cells);
  const auto between_knots = [&](double at) { return at >= 0 && at < fit.knots - 1; };
  require(std::all_of(fit.place, fit.place + fit.cells, between_knots),
          "each place must be from 0 up to, and not including, the last knot's number");
  fit.gain = by_cell(gain);
  fit.colour = by_cell(colour);
  fit.power = by_cell(power);
  fit.weight = by_cell(weight);
  fit.penalties = const_view<double>(penalties, penalties.size());
  fit.signal_pull = signal_pull;
  fit.noise_pull = noise_pull;
  fit.tolerance = tolerance;
  fit.iterations = iterations;
  fit.levels = mutable_view<double>(levels, levels.size());
  fit.scores = mutable_view<double>(scores, scores.size());
  without_gil(workers, [&](const Threads& threads) { table.kernels.whittle(fit, threads); });
}

template <class T>
void shrink_blocks(const KernelTable<T>& table, const py::array& x,
                   const std::optional<py::array>& pilot, const py::array& out,
                   const BlockFields<py::array>& blocks, int workers) {
  const Shrinkage<T> job = shrinkage_of<T, HostViews, py::array>(x, pilot, out, blocks);
  without_gil(workers, [&](const Threads& threads) { table.kernels.shrink_blocks(job, threads); });
}

}  // namespace

template <class T>
void bind_spectral(py::class_<KernelTable<T>>& table) {
  table.def("shrink_blocks", &shrink_blocks<T>);
  if constexpr (std::is_same_v<T, double>) table.def("whittle", &whittle);
}

template void bind_spectral(py::class_<KernelTable<float>>&);
template void bind_spectral(py::class_<KernelTable<double>>&);

}  // namespace pyinverse::bindings

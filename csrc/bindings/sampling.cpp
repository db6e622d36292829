#include "bindings/support.hpp"

namespace pyinverse::bindings {
namespace {

template <class T>
void propose(const KernelTable<T>& table, const py::array& position, const py::array& gradient,
             const py::array& scale, const py::array& numbers, std::uint64_t key,
             std::uint32_t step, const py::array& proposal, int workers) {
  const Step<T> view = step_of<T, HostViews>(position, gradient, scale, numbers, key, step);
  T* out = mutable_view<T>(proposal, position.size());
  without_gil(workers, [&](const Threads& threads) { table.kernels.propose(view, out, threads); });
}

template <class T>
void accept(const KernelTable<T>& table, const py::array& gradient, const py::array& proposed,
            const py::array& scale, const py::array& correction, const py::array& numbers,
            std::uint64_t key, std::uint32_t step, const py::array& probability,
            const py::array& accepted, int workers) {
  const Step<T> view = step_of<T, HostViews>(gradient, gradient, scale, numbers, key, step);
  const T* other = const_view<T>(proposed, gradient.size());
  const T* corrections = const_view<T>(correction, view.chains);
  T* probabilities = mutable_view<T>(probability, view.chains);
  bool* flags = mutable_view<bool>(accepted, view.chains);
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.accept(view, other, corrections, probabilities, flags, threads);
  });
}

template <class T>
void sweep(const KernelTable<T>& table, const SweepFields<py::array>& fields, int workers) {
  const Sweep<T> s = sweep_of<T, HostViews, py::array>(fields);
  without_gil(workers, [&](const Threads& threads) { table.kernels.sweep(s, threads); });
}

}  // namespace

template <class T>
void bind_sampling(py::class_<KernelTable<T>>& table) {
  table.def("propose", &propose<T>).def("accept", &accept<T>).def("sweep", &sweep<T>);
}

template void bind_sampling(py::class_<KernelTable<float>>&);
template void bind_sampling(py::class_<KernelTable<double>>&);

}  // namespace pyinverse::bindings

#include <tuple>

#include "bindings/support.hpp"

namespace pyinverse::bindings {
namespace {

using Optional = std::optional<py::array>;
using LayerArrays = std::tuple<py::array, py::array, int>;
// position, centre, slope, curvature, scale and the chains' numbers.
using ChainArrays = std::array<py::array, 6>;
// readout, sums and squares.
using RecordArrays = std::optional<std::array<py::array, 3>>;

template <class T>
Step<T> step_view(const py::array& position, const py::array& gradient, const py::array& scale,
                  const py::array& numbers, std::uint64_t key, std::uint32_t step) {
  const Index chains = position.shape(0), n = position.shape(1), size = chains * n;
  return {chains, n, const_view<T>(position, size), const_view<T>(gradient, size),
          const_view<T>(scale, size), const_view<std::int64_t>(numbers, chains), key, step};
}

template <class T>
void propose(const KernelTable<T>& table, const py::array& position, const py::array& gradient,
             const py::array& scale, const py::array& numbers, std::uint64_t key,
             std::uint32_t step, const py::array& proposal, int workers) {
  const Step<T> view = step_view<T>(position, gradient, scale, numbers, key, step);
  T* out = mutable_view<T>(proposal, position.size());
  without_gil(workers, [&](const Threads& threads) { table.kernels.propose(view, out, threads); });
}

template <class T>
void accept(const KernelTable<T>& table, const py::array& gradient, const py::array& proposed,
            const py::array& scale, const py::array& correction, const py::array& numbers,
            std::uint64_t key, std::uint32_t step, const py::array& probability,
            const py::array& accepted, int workers) {
  const Step<T> view = step_view<T>(gradient, gradient, scale, numbers, key, step);
  const T* other = const_view<T>(proposed, gradient.size());
  const T* corrections = const_view<T>(correction, view.chains);
  T* probabilities = mutable_view<T>(probability, view.chains);
  bool* flags = mutable_view<bool>(accepted, view.chains);
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.accept(view, other, corrections, probabilities, flags, threads);
  });
}

template <class T>
void add_layers(Sweep<T>& s, const std::vector<LayerArrays>& layers) {
  require(layers.size() <= kMostLayers, "the network is too deep");
  Index inputs = s.n;
  for (const auto& [weights, bias, activation] : layers) {
    const Index outputs = bias.size();
    require(activation >= kLinear && activation <= kSilu, "no such activation");
    s.layers[s.depth++] = {const_view<T>(weights, outputs * inputs), const_view<T>(bias, outputs),
                           inputs, outputs, Activation(activation)};
    inputs = outputs;
  }
  require(inputs == s.n, "the network must end as wide as it starts");
}

template <class T>
void sweep(const KernelTable<T>& table, const ChainArrays& chains,
           const std::vector<LayerArrays>& layers, int rule, T prior_curvature, std::uint64_t key,
           Index first_step, Index steps, const RecordArrays& record, const Optional& draws,
           Index thin, const py::array& tallies, int workers) {
  require(rule >= kSimpson && rule <= kPaper, "no such rule");
  require(steps >= 0 && thin > 0 && chains[0].shape(1) > 0, "steps, thin or n is out of range");
  Sweep<T> s{};
  s.chains = chains[0].shape(0), s.n = chains[0].shape(1);
  const Index size = s.chains * s.n;
  s.position = mutable_view<T>(chains[0], size);
  s.centre = const_view<T>(chains[1], size), s.slope = const_view<T>(chains[2], size);
  s.curvature = const_view<T>(chains[3], size), s.scale = const_view<T>(chains[4], size);
  s.numbers = const_view<std::int64_t>(chains[5], s.chains);
  add_layers(s, layers);
  s.rule = Rule(rule), s.prior_curvature = prior_curvature;
  s.key = key, s.first_step = first_step, s.steps = steps, s.thin = thin;
  if (record) {
    s.readout = {const_view<T>((*record)[0], s.n * s.n), nullptr, s.n, s.n, kLinear};
    s.sums = mutable_view<T>((*record)[1], size), s.squares = mutable_view<T>((*record)[2], size);
  }
  if (draws) s.draws = mutable_view<T>(*draws, size * (steps / thin));
  s.tallies = mutable_view<T>(tallies, 2 * s.chains);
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

// The module _pyinverse_cuda. It takes anything with __cuda_array_interface__.
#include <pybind11/numpy.h>

#include "bindings/arguments.hpp"
#include "common/factor_layout.hpp"
#include "common/fft_tables.hpp"
#include "cuda/kernels.hpp"

namespace pyinverse::bindings {
namespace {

struct DeviceArray {
  std::uintptr_t data;
  std::vector<Index> lengths;
  std::string type;

  static DeviceArray of(const py::object& array) {
    const py::dict interface = array.attr("__cuda_array_interface__");
    require(!interface.contains("strides") || interface["strides"].is_none(),
            "a kernel needs C-contiguous arrays");
    return {interface["data"].cast<py::tuple>()[0].cast<std::uintptr_t>(),
            interface["shape"].cast<std::vector<Index>>(),
            interface["typestr"].cast<std::string>()};
  }
  Index ndim() const { return lengths.size(); }
  Index shape(int axis) const { return lengths.at(axis); }
  Index size() const {
    Index count = 1;
    for (const Index length : lengths) count *= length;
    return count;
  }
};

struct Views {
  template <class T>
  static T* write(const DeviceArray& array, Index count) {
    require(py::dtype(array.type).equal(py::dtype::of<T>()),
            "a kernel needs arrays of its own type");
    require(array.size() == count, "a kernel was given an array of the wrong size");
    return reinterpret_cast<T*>(array.data);
  }
  template <class T>
  static const T* read(const DeviceArray& array, Index count) {
    return write<T>(array, count);
  }
};

using Given = const DeviceArray&;
using How = const cuda::Launch&;
// x, out, each row's choice, and the flag for results that are not finite.
using SignalFields = std::tuple<DeviceArray, DeviceArray, std::optional<DeviceArray>, DeviceArray>;

template <class T>
cuda::Signals<T> signals_of(const SignalFields& fields, Index in, Index out) {
  const auto& [x, result, which, failed] = fields;
  const Index batch = x.shape(0);
  return {Views::read<T>(x, batch * in), Views::write<T>(result, batch * out), batch,
          which ? Views::read<std::int64_t>(*which, batch) : nullptr, Views::write<int>(failed, 1)};
}

template <class T>
class FftPlan {
 public:
  explicit FftPlan(const CorrelationFields& fields) : shape_(correlation_of(fields)) {
    require(volume(shape_.tile) * Index{sizeof(T)} <= cuda::kSharedBytes, "the tile is too large");
    for (const auto& level : FftTables<T>(shape_.tile, 1).levels) {
      const int l = levels_.count++;
      levels_.radix[l] = level.radix, levels_.part[l] = level.part;
      levels_.period[l] = level.period, levels_.start[l] = powers_.size();
      const T* first = level.powers.data();
      powers_.insert(powers_.end(), first, first + level.period * 2 * (level.radix - 1));
    }
  }

  // The caller puts these on the device, and hands them to the other methods.
  py::array_t<T> twiddles() const { return py::array_t<T>(powers_.size(), powers_.data()); }

  void to_spectra(How how, Given twiddles, Given taps, Given spectra) const {
    const Index filters = taps.shape(0);
    cuda::Kernels<T>::to_spectra(how, shape_, levels(twiddles),
                                 Views::read<T>(taps, filters * volume(shape_.taps)), filters,
                                 Views::write<T>(spectra, filters * volume(shape_.tile)));
  }

  void correlate(How how, Given twiddles, Given spectra, const SignalFields& signals) const {
    cuda::Kernels<T>::correlate_by_fft(
        how, shape_, levels(twiddles),
        Views::read<T>(spectra, spectra.shape(0) * volume(shape_.tile)),
        signals_of<T>(signals, volume(shape_.in), volume(shape_.out)));
  }

 private:
  cuda::FftLevels<T> levels(Given twiddles) const {
    auto result = levels_;
    result.powers = Views::read<T>(twiddles, powers_.size());
    return result;
  }

  Correlation shape_;
  cuda::FftLevels<T> levels_{};
  std::vector<T> powers_;
};

template <class T>
void bind_kernels(py::module_ table) {
  using K = cuda::Kernels<T>;
  constexpr auto read = Views::read<T>;
  constexpr auto write = Views::write<T>;
  py::class_<FftPlan<T>>(table, "FftPlan")
      .def(py::init<const CorrelationFields&>())
      .def("twiddles", &FftPlan<T>::twiddles)
      .def("to_spectra", &FftPlan<T>::to_spectra)
      .def("correlate", &FftPlan<T>::correlate);
  table.def("correlate_directly",
            [](How how, const CorrelationFields& fields, Given taps, const SignalFields& signals) {
              const Correlation shape = correlation_of(fields);
              K::correlate_directly(how, shape, read(taps, taps.shape(0) * volume(shape.taps)),
                                    signals_of<T>(signals, volume(shape.in), volume(shape.out)));
            });
  table.def("cholesky", [](How how, Given a, Given factor, Given status) {
    const Index count = a.shape(0), n = a.shape(1), slots = ceil_div(count, kGroup<T>) * kGroup<T>;
    K::cholesky(how, read(a, count * n * n), count, n, write(factor, slots * triangle(n)),
                Views::write<std::int8_t>(status, count));
  });
  table.def("cholesky_solve", [](How how, Given factor, const SignalFields& signals) {
    const Index n = std::get<0>(signals).shape(1);
    K::cholesky_solve(how, read(factor, factor.shape(0) * kGroup<T> * triangle(n)), n,
                      signals_of<T>(signals, n, n));
  });
  table.def("band_cholesky", [](How how, Given band, Given status) {
    K::band_cholesky(how, write(band, band.size()), band.shape(0), band.shape(1), band.shape(2),
                     Views::write<std::int8_t>(status, band.shape(0)));
  });
  table.def("band_solve", [](How how, Given band, const SignalFields& signals) {
    const Index n = band.shape(1);
    K::band_solve(how, read(band, band.size()), n, band.shape(2), signals_of<T>(signals, n, n));
  });
  table.def("divide_by_sums", [](How how, Given q, Given left, Given right, Given smallest) {
    const Index count = q.shape(0), m = q.shape(1), n = q.shape(2);
    K::divide_by_sums(how, write(q, count * m * n), read(left, count * m), read(right, count * n),
                      count, m, n, write(smallest, count * n));
  });
  table.def("shrink_blocks", [](How how, Given x, const std::optional<DeviceArray>& pilot,
                                Given out, const BlockFields<DeviceArray>& blocks) {
    K::shrink_blocks(how, shrinkage_of<T, Views, DeviceArray>(x, pilot, out, blocks));
  });
  table.def("propose", [](How how, Given position, Given gradient, Given scale, Given numbers,
                          std::uint64_t key, std::uint32_t step, Given proposal) {
    K::propose(how, step_of<T, Views>(position, gradient, scale, numbers, key, step),
               write(proposal, position.size()));
  });
  table.def("accept", [](How how, Given gradient, Given proposed, Given scale, Given correction,
                         Given numbers, std::uint64_t key, std::uint32_t step, Given probability,
                         Given accepted) {
    const Step<T> s = step_of<T, Views>(gradient, gradient, scale, numbers, key, step);
    K::accept(how, s, read(proposed, gradient.size()), read(correction, s.chains),
              write(probability, s.chains), Views::write<bool>(accepted, s.chains));
  });
  table.def("sweep", [](How how, const SweepFields<DeviceArray>& fields) {
    K::sweep(how, sweep_of<T, Views, DeviceArray>(fields));
  });
}

}  // namespace

PYBIND11_MODULE(_pyinverse_cuda, module) {
  module.doc() = "The CUDA kernels of pyinverse. Not a public interface.";
  module.attr("SHARED_BYTES") = cuda::kSharedBytes;
  py::class_<cuda::Launch>(module, "Launch").def(py::init<std::uintptr_t, int>());
  py::class_<DeviceArray>(module, "DeviceArray").def(py::init(&DeviceArray::of));
  py::implicitly_convertible<py::object, DeviceArray>();
  bind_kernels<float>(module.def_submodule("float32"));
  bind_kernels<double>(module.def_submodule("float64"));
}

}  // namespace pyinverse::bindings

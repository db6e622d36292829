// The module _pyinverse_cuda.
#include "bindings/device_array.hpp"
#include "common/factor_layout.hpp"
#include "cuda/kernels.hpp"

namespace pyinverse::bindings {
namespace {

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

// The array, and whether its transpose is meant.
using MatrixFields = std::tuple<DeviceArray, bool>;
// The arrays of cuda::SweepScratch.
using ScratchFields = std::array<DeviceArray, 5>;

template <class T>
cuda::StridedMatrix<T> matrix_of(const MatrixFields& fields, Index rows, Index columns) {
  const auto& [array, transposed] = fields;
  require(array.ndim() == 2 && array.shape(transposed) == rows, "the factors' shapes do not agree");
  return {Views::read<T>(array, rows * columns), transposed ? 1 : columns, transposed ? rows : 1};
}

template <class T>
cuda::SweepScratch<T> scratch_of(const ScratchFields& arrays, const Sweep<T>& sweep) {
  const Index size = sweep.chains * sweep.n;
  return {Views::write<T>(arrays[0], 2 * size), Views::write<T>(arrays[1], 2 * size),
          Views::write<T>(arrays[2], size), Views::write<T>(arrays[3], size),
          Views::write<int>(arrays[4], sweep.chains)};
}

Activation activation_of(int code) {
  require(code >= kLinear && code <= kSilu, "no such activation");
  return Activation(code);
}

Index band_inverse_size(Given band) {
  return band.shape(0) * ceil_div(band.shape(1), cuda::kBandBlock) * cuda::kBandBlock *
         cuda::kBandBlock;
}

template <class T>
void bind_tiles(py::module_& table) {
  using K = cuda::TileKernels<T>;
  table.def("tile_shapes", &K::shapes);
  table.def("correlate_tiles", [shapes = K::shapes()](
                                   How how, int kind, const CorrelationFields& fields,
                                   Given twiddles, Given spectra, const SignalFields& signals) {
    const Correlation shape = correlation_of(fields);
    const cuda::TileShape& tile = shapes.at(kind);
    require(shape.tile == Extent{1, tile.rows, tile.columns}, "the tile is not of that kind");
    for (int axis = 0; axis < (tile.rows > 1 ? 1 : 2); ++axis) {
      require(shape.in[axis] == shape.out[axis] && shape.offset[axis] == 0,
              "axes before the tile's own must be passed through");
    }
    K::correlate(how, kind, shape, Views::read<T>(twiddles, 2 * tile.twiddles),
                 Views::read<T>(spectra, spectra.shape(0) * volume(shape.tile)),
                 signals_of<T>(signals, volume(shape.in), volume(shape.out)));
  });
}

template <class T>
void bind_sweeps(py::module_& table) {
  using K = cuda::SweepKernels<T>;
  using Fields = const SweepFields<DeviceArray>&;
  table.def("sweep_bytes", [](const std::vector<Index>& widths) {
    require(!widths.empty(), "a network needs a width");
    return K::sweep_bytes(widths);
  });
  table.def("sweep",
            [](How how, Fields fields) { K::sweep(how, sweep_of<T, Views, DeviceArray>(fields)); });
  table.def("start_chains", [](How how, Fields fields, const ScratchFields& scratch) {
    const Sweep<T> sweep = sweep_of<T, Views, DeviceArray>(fields);
    K::start_chains(how, sweep, scratch_of(scratch, sweep));
  });
  table.def("advance_chains", [](How how, Fields fields, const ScratchFields& scratch) {
    const Sweep<T> sweep = sweep_of<T, Views, DeviceArray>(fields);
    K::advance_chains(how, sweep, scratch_of(scratch, sweep));
  });
  table.def("multiply", [](How how, const MatrixFields& left, const MatrixFields& right,
                           const std::optional<DeviceArray>& bias, int activation, Given out) {
    const Index rows = out.shape(0), columns = out.shape(1);
    const Index depth = std::get<0>(left).shape(!std::get<1>(left));
    require(depth > 0, "a product needs a term");
    K::multiply(
        how, {rows, columns, depth, matrix_of<T>(left, rows, depth),
              matrix_of<T>(right, depth, columns), bias ? Views::read<T>(*bias, columns) : nullptr,
              activation_of(activation), Views::write<T>(out, rows * columns)});
  });
  table.def("activate_rows", [](How how, Given x, Given bias, int activation) {
    const Index rows = x.shape(0), columns = x.shape(1);
    K::activate_rows(how, Views::write<T>(x, rows * columns), rows, columns,
                     Views::read<T>(bias, columns), activation_of(activation));
  });
}

template <class T>
cuda::Gains<T> gains_of(Given gains, Index rows, Index size) {
  const bool is_shared = gains.size() == size;
  const Index count = is_shared ? size : rows * size;
  if (gains.kind != 'c') return {Views::read<T>(gains, count), is_shared ? 0 : size, false};
  const auto* pairs = Views::read<std::complex<T>>(gains, count);
  return {reinterpret_cast<const T*>(pairs), is_shared ? 0 : size, true};
}

template <class T>
cuda::Mix<T> mix_of(const std::vector<DeviceArray>& spectra, int inputs,
                    const std::vector<DeviceArray>& gains, double scale) {
  const int terms = std::max(inputs, 1);
  const int outputs = gains.size() / terms;
  require(inputs >= 0 && outputs > 0 && spectra.size() <= 2 &&
              int(spectra.size()) == std::max(inputs, outputs),
          "a filter has up to two inputs and two outputs");
  const Index rows = spectra[0].shape(0);
  require(rows > 0, "a filter needs a row");
  cuda::Mix<T> job{rows, spectra[0].size() / rows, inputs, outputs, T(scale), {}, {}};
  for (std::size_t k = 0; k < spectra.size(); ++k) {
    job.spectra[k] =
        reinterpret_cast<T*>(Views::write<std::complex<T>>(spectra[k], rows * job.size));
  }
  for (int k = 0; k < outputs * terms; ++k) {
    job.gains[k / terms][k % terms] = gains_of<T>(gains[k], rows, job.size);
  }
  return job;
}

template <class T>
void bind_periodic(py::module_& table) {
  using K = cuda::Kernels<T>;
  using Optional = const std::optional<DeviceArray>&;
  table.def("elementwise", [](How how, const ProgramFields& program, const py::tuple& operands,
                              const py::tuple& outputs, Optional totals, Optional partial) {
    Elementwise job = elementwise_of<Views>(program, operands, outputs);
    require((totals && partial) || job.total_count == 0, "the formula's totals need their arrays");
    const Index count = job.total_count * job.shape[0];
    job.totals = totals ? Views::write<double>(*totals, count) : nullptr;
    const Index runs = cuda::FormulaRuns(job).of_a_row;
    K::elementwise(how, job, partial ? Views::write<double>(*partial, count * runs) : nullptr);
  });
  table.def("mix", [](How how, const std::vector<DeviceArray>& spectra, int inputs,
                      const std::vector<DeviceArray>& gains,
                      double scale) { K::mix(how, mix_of<T>(spectra, inputs, gains, scale)); });
  if constexpr (std::is_same_v<T, double>) {
    table.def("levinson", [](How how, Given columns, Given filters, Given sides) {
      const Index rows = sides.shape(0), width = columns.shape(0), systems = columns.shape(1);
      const auto pairs = [](Given array, Index count) {
        return reinterpret_cast<double*>(Views::write<std::complex<double>>(array, count));
      };
      cuda::levinson(how, pairs(columns, width * systems), width, systems,
                     pairs(filters, rows * width * systems), pairs(sides, rows * width * systems),
                     rows);
    });
  }
}

template <class T>
void bind_kernels(py::module_ table) {
  using K = cuda::Kernels<T>;
  constexpr auto read = Views::read<T>;
  constexpr auto write = Views::write<T>;
  bind_tiles<T>(table);
  bind_sweeps<T>(table);
  bind_periodic<T>(table);
  table.def("correlate_directly",
            [](How how, const CorrelationFields& fields, Given taps, const SignalFields& signals) {
              const Correlation shape = correlation_of(fields);
              K::correlate_directly(how, shape, read(taps, taps.shape(0) * volume(shape.taps)),
                                    signals_of<T>(signals, volume(shape.in), volume(shape.out)));
            });
  table.def("copy_window", [](How how, const Extent& in, const Extent& out, const Extent& offset,
                              int boundary, const SignalFields& signals) {
    require(boundary >= 0 && boundary <= int(Boundary::nearest), "no such boundary");
    require(std::min({in[0], in[1], in[2], out[0], out[1], out[2]}) > 0,
            "a window's lengths must be positive");
    K::copy_window(how, {in, out, offset, Boundary(boundary)},
                   signals_of<T>(signals, volume(in), volume(out)));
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
  table.def("invert_band_blocks", [](How how, Given band, Given inverses) {
    K::invert_band_blocks(how, read(band, band.size()), band.shape(0), band.shape(1), band.shape(2),
                          write(inverses, band_inverse_size(band)));
  });
  table.def("band_solve_by_blocks", [](How how, Given band, Given inverses,
                                       const SignalFields& signals) {
    const Index n = band.shape(1);
    K::band_solve_by_blocks(how, read(band, band.size()), read(inverses, band_inverse_size(band)),
                            n, band.shape(2), signals_of<T>(signals, n, n));
  });
  table.def("divide_by_sums", [](How how, Given q, Given left, Given right, Given smallest) {
    const Index count = q.shape(0), m = q.shape(1), n = q.shape(2);
    K::divide_by_sums(how, write(q, count * m * n), read(left, count * m), read(right, count * n),
                      count, m, n, write(smallest, count * n));
  });
  table.def("shrink_blocks", [](How how, Given x, const std::optional<DeviceArray>& pilot,
                                Given out, const BlockFields<DeviceArray>& blocks,
                                const std::array<DeviceArray, 3>& transposes) {
    cuda::BlockShrinkage<T> job{shrinkage_of<T, Views, DeviceArray, T>(x, pilot, out, blocks), {}};
    for (int axis = 0; axis < 3; ++axis) {
      require(job.block[axis] <= job.shape[axis], "a block must fit its axis");
      job.transposes[axis] = read(transposes[axis], job.block[axis] * job.block[axis]);
    }
    cuda::shrink_blocks(how, job);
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
}

}  // namespace

PYBIND11_MODULE(_pyinverse_cuda, module) {
  module.doc() = "The CUDA kernels of pyinverse. Not a public interface.";
  module.attr("SHARED_BYTES") = cuda::kSharedBytes;
  module.attr("BAND_BLOCK") = cuda::kBandBlock;
  py::class_<cuda::Launch>(module, "Launch").def(py::init<std::uintptr_t, Index, int>());
  py::class_<cuda::TileShape>(module, "TileShape")
      .def_readonly("rows", &cuda::TileShape::rows)
      .def_readonly("columns", &cuda::TileShape::columns)
      .def_readonly("radices", &cuda::TileShape::radices)
      .def_readonly("shared_bytes", &cuda::TileShape::shared_bytes);
  module.def("elementwise_runs",
             [](const ProgramFields& program, const py::tuple& operands, const py::tuple& outputs) {
               return cuda::FormulaRuns(elementwise_of<Views>(program, operands, outputs)).of_a_row;
             });
  bind_kernels<float>(module.def_submodule("float32"));
  bind_kernels<double>(module.def_submodule("float64"));
}

}  // namespace pyinverse::bindings

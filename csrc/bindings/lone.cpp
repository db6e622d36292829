#include "bindings/lone.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "common/factor_layout.hpp"

namespace pyinverse::bindings {
namespace {

constexpr Index kLargestOrder = 48;
constexpr Index kMostScanned = 4096;

template <class T>
py::object lone_cholesky(const Kernels<T>& kernels, py::handle a) {
  const Index n = plain_data<T>(a) ? std::sqrt(py::reinterpret_borrow<py::array>(a).size()) : 0;
  const T* const matrix = n > 0 && n <= kLargestOrder ? plain_data<T>(a, {n, n}) : nullptr;
  if (!matrix) return py::none();
  return filled_array<T>({1, triangle(n), kGroup<T>}, [&](T* factor) {
    std::int8_t status;
    kernels.cholesky(matrix, 1, n, factor, &status, kThisThread);
    return status == kFactored;
  });
}

template <class T>
py::object lone_cholesky_solve(const Kernels<T>& kernels, py::handle factor, py::handle b) {
  const Index n = plain_data<T>(b) ? py::reinterpret_borrow<py::array>(b).size() : 0;
  const T* const side = plain_data<T>(b, {n});
  const T* const entries = plain_data<T>(factor, {1, triangle(n), kGroup<T>});
  if (!side || !entries || n == 0) return py::none();
  return filled_array<T>({n}, [&](T* x) {
    return kernels.cholesky_solve(entries, n, side, x, 1, nullptr, kThisThread);
  });
}

// It is not finite if any entry is not.
template <class T>
py::object largest_magnitude(py::handle given) {
  const T* const values = plain_data<T>(given);
  const Index count = values ? py::reinterpret_borrow<py::array>(given).size() : 0;
  if (!values || count > kMostScanned) return py::none();
  using Bits = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  Bits largest = 0;  // Magnitudes are in the order of their bits, and a NaN's come last.
  for (Index i = 0; i < count; ++i) {
    Bits bits;
    std::memcpy(&bits, values + i, sizeof bits);
    largest = std::max(largest, bits & std::numeric_limits<Bits>::max());
  }
  T magnitude;
  std::memcpy(&magnitude, &largest, sizeof magnitude);
  return py::float_(magnitude);
}

// x @ matrix + offset, on flattened signals.
template <class T>
py::object affine_map(const py::array& matrix, const py::array& offset, const LoneShape& in_shape,
                      const LoneShape& out_shape) {
  const Index n = size_of(in_shape), m = size_of(out_shape);
  const T *const rows = const_view<T>(matrix, n * m), *const start = const_view<T>(offset, m);
  return lone_function([=, kept = py::make_tuple(matrix, offset)](py::handle given) -> py::object {
    const T* const x = plain_data<T>(given, in_shape);
    if (!x) return py::none();
    return filled_array<T>(out_shape, [&](T* __restrict out) {
      std::copy_n(start, m, out);
      for (Index i = 0; i < n; ++i) {
        for (Index j = 0; j < m; ++j) out[j] += x[i] * rows[i * m + j];
      }
      return std::all_of(out, out + m, [](T value) { return std::isfinite(value); });
    });
  });
}

// Whichever of the two types the arguments have.
struct LoneKernels {
  const Kernels<float>& in_float32;
  const Kernels<double>& in_float64;
};

template <class Second>
py::object either(py::object first, Second second) {
  return first.is_none() ? second() : first;
}

}  // namespace

void bind_lone(py::module_& module) {
  array_type = Py_TYPE(py::array_t<double>(0).ptr());
  py::class_<LoneKernels>(module, "LoneKernels")
      .def(py::init([](const std::string& isa) {
        return LoneKernels{kernels_for<float>(isa), kernels_for<double>(isa)};
      }))
      .def("cholesky",
           [](const LoneKernels& own, py::handle a) {
             return either(lone_cholesky(own.in_float64, a),
                           [&] { return lone_cholesky(own.in_float32, a); });
           })
      .def("cholesky_solve",
           [](const LoneKernels& own, py::handle factor, py::handle b) {
             return either(lone_cholesky_solve(own.in_float64, factor, b),
                           [&] { return lone_cholesky_solve(own.in_float32, factor, b); });
           })
      .def("largest_magnitude",
           [](const LoneKernels&, py::handle values) {
             return either(largest_magnitude<double>(values),
                           [&] { return largest_magnitude<float>(values); });
           })
      .def("affine_map", [](const LoneKernels&, const py::array& matrix, const py::array& offset,
                            const LoneShape& in_shape, const LoneShape& out_shape) {
        const auto make =
            matrix.itemsize() == sizeof(float) ? affine_map<float> : affine_map<double>;
        return make(matrix, offset, in_shape, out_shape);
      });
}

}  // namespace pyinverse::bindings

#include "bindings/support.hpp"
#include "common/factor_layout.hpp"

namespace pyinverse::bindings {
namespace {

using Which = std::optional<py::array>;

template <class T>
void cholesky(const KernelTable<T>& table, const py::array& a, const py::array& factor,
              const py::array& status, int workers) {
  const Index count = a.shape(0), n = a.shape(1);
  const T* matrices = const_view<T>(a, count * n * n);
  T* factors = mutable_view<T>(factor, ceil_div(count, kGroup<T>) * kGroup<T> * triangle(n));
  auto* flags = mutable_view<std::int8_t>(status, count);
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.cholesky(matrices, count, n, factors, flags, threads);
  });
}

template <class T>
bool cholesky_solve(const KernelTable<T>& table, const py::array& factor, const py::array& b,
                    const py::array& out, const Which& which, int workers) {
  const Index count = factor.shape(0) * kGroup<T>, rows = b.shape(0), n = b.shape(1);
  const T *factors = const_view<T>(factor, count * triangle(n)),
          *given = const_view<T>(b, rows * n);
  T* result = mutable_view<T>(out, rows * n);
  const auto* choice = choice_view(which, rows, count);
  return without_gil(workers, [&](const Threads& threads) {
    return table.kernels.cholesky_solve(factors, n, given, result, rows, choice, threads);
  });
}

template <class T>
void band_cholesky(const KernelTable<T>& table, const py::array& band, const py::array& status,
                   int workers) {
  const Index count = band.shape(0), n = band.shape(1), width = band.shape(2);
  require(width > 0, "a band needs its diagonal");
  T* bands = mutable_view<T>(band, count * n * width);
  auto* flags = mutable_view<std::int8_t>(status, count);
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.band_cholesky(bands, count, n, width, flags, threads);
  });
}

template <class T>
bool band_solve(const KernelTable<T>& table, const py::array& band, const py::array& b,
                const py::array& out, const Which& which, int workers) {
  const Index count = band.shape(0), n = band.shape(1), width = band.shape(2), rows = b.shape(0);
  require(width > 0, "a band needs its diagonal");
  const T *bands = const_view<T>(band, count * n * width), *given = const_view<T>(b, rows * n);
  T* result = mutable_view<T>(out, rows * n);
  const auto* choice = choice_view(which, rows, count);
  return without_gil(workers, [&](const Threads& threads) {
    return table.kernels.band_solve(bands, n, width, given, result, rows, choice, threads);
  });
}

template <class T>
void eigh(const KernelTable<T>& table, const py::array& a, const py::array& values,
          const py::array& vectors, int workers) {
  const Index count = a.shape(0), n = a.shape(1);
  const T* matrices = const_view<T>(a, count * n * n);
  T *roots = mutable_view<T>(values, count * n), *bases = mutable_view<T>(vectors, count * n * n);
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.eigh(matrices, count, n, roots, bases, threads);
  });
}

template <class T>
void divide_by_sums(const KernelTable<T>& table, const py::array& q, const py::array& left,
                    const py::array& right, const py::array& smallest, int workers) {
  const Index count = q.shape(0), m = q.shape(1), n = q.shape(2);
  T *matrices = mutable_view<T>(q, count * m * n), *least = mutable_view<T>(smallest, count);
  const T *rows = const_view<T>(left, count * m), *columns = const_view<T>(right, count * n);
  without_gil(workers, [&](const Threads& threads) {
    table.kernels.divide_by_sums(matrices, rows, columns, count, m, n, least, threads);
  });
}

template <class T>
Index durbin(const KernelTable<T>& table, const py::array& autocovariance, const py::array& filter,
             const py::array& variances, const std::optional<py::array>& sides, int workers) {
  const Index size = autocovariance.size();
  require(size > 0 && autocovariance.ndim() > 0, "an autocovariance needs lag 0");
  const Index n = autocovariance.shape(autocovariance.ndim() - 1);
  const T* lags = const_view<T>(autocovariance, size);
  T *taps = mutable_view<T>(filter, size), *errors = mutable_view<T>(variances, size);
  require(!sides || size == n, "only a lone matrix takes right sides");
  const Index side_count = sides ? sides->size() / n : 0;
  T* const solutions = sides ? mutable_view<T>(*sides, side_count * n) : nullptr;
  return without_gil(workers, [&](const Threads& threads) {
    return table.kernels.durbin(lags, size / n, n, taps, errors, solutions, side_count, threads);
  });
}

}  // namespace

template <class T>
void bind_solvers(py::class_<KernelTable<T>>& table) {
  table.def("cholesky", &cholesky<T>)
      .def("cholesky_solve", &cholesky_solve<T>)
      .def("band_cholesky", &band_cholesky<T>)
      .def("band_solve", &band_solve<T>)
      .def("eigh", &eigh<T>)
      .def("divide_by_sums", &divide_by_sums<T>)
      .def("durbin", &durbin<T>);
}

template void bind_solvers(py::class_<KernelTable<float>>&);
template void bind_solvers(py::class_<KernelTable<double>>&);

}  // namespace pyinverse::bindings

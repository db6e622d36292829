// What every CPU binding does: check the arrays it was given, and run a kernel without the GIL.
#pragma once

#include <pybind11/numpy.h>

#include "bindings/arguments.hpp"
#include "cpu/kernels.hpp"

namespace pyinverse::bindings {

// The data of an aligned C-contiguous array of `count` numbers of type T.
template <class T>
const T* const_view(const py::array& array, Index count) {
  require(py::isinstance<py::array_t<T, py::array::c_style>>(array),
          "a kernel needs C-contiguous arrays of its own type");
  require(array.size() == count, "a kernel was given an array of the wrong size");
  require(count == 0 || reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0,
          "a kernel needs aligned arrays");
  return static_cast<const T*>(array.data());
}

template <class T>
T* mutable_view(const py::array& array, Index count) {
  require(array.writeable(), "a kernel cannot write to a read-only array");
  return const_cast<T*>(const_view<T>(array, count));
}

struct HostViews {
  template <class T>
  static constexpr auto read = const_view<T>;
  template <class T>
  static constexpr auto write = mutable_view<T>;
};

// Each row's choice among `count` things, or null for the first.
inline const std::int64_t* choice_view(const std::optional<py::array>& which, Index rows,
                                       Index count) {
  require(count > 0, "there is nothing to choose from");
  if (!which) return nullptr;
  const auto* choice = const_view<std::int64_t>(*which, rows);
  const auto exists = [&](std::int64_t index) { return index >= 0 && index < count; };
  require(std::all_of(choice, choice + rows, exists), "a row's choice is out of range");
  return choice;
}

// Calls kernel(threads), and raises what a signal handler raised meanwhile.
template <class Kernel>
auto without_gil(int workers, Kernel kernel) {
  const Threads threads{workers, [] {
                          const py::gil_scoped_acquire gil;
                          return PyErr_CheckSignals() != 0;
                        }};
  try {
    const py::gil_scoped_release release;
    return kernel(threads);
  } catch (const Interrupted&) {
    throw py::error_already_set();
  }
}

// The Python object that holds one instruction set's kernels for one type.
template <class T>
struct KernelTable {
  const Kernels<T>& kernels;
};

void bind_lone(py::module_& module);
template <class T>
void bind_correlation(py::class_<KernelTable<T>>& table);
template <class T>
void bind_solvers(py::class_<KernelTable<T>>& table);
template <class T>
void bind_sampling(py::class_<KernelTable<T>>& table);
template <class T>
void bind_periodic(py::class_<KernelTable<T>>& table);
template <class T>
void bind_spectral(py::class_<KernelTable<T>>& table);

}  // namespace pyinverse::bindings

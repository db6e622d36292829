// Calls on one small array, for which Python's checks would take longer than the work.
//
// Each checks its arguments, makes its result and keeps the GIL. It returns None for anything
// unusual, a failure too, and Python's general path then deals with that.
#pragma once

#include <numeric>

#include "bindings/support.hpp"

namespace pyinverse::bindings {

constexpr Threads kThisThread{1, [] { return false; }};

inline PyTypeObject* array_type = nullptr;  // NumPy's, from when the module is imported.

// Its data, if it is an aligned C-contiguous array of T and of no subclass.
template <class T>
const T* plain_data(py::handle given) {
  if (Py_TYPE(given.ptr()) != array_type) return nullptr;
  const auto array = py::reinterpret_borrow<py::array>(given);
  const bool is_plain = array.dtype().is(py::dtype::of<T>()) &&
                        (array.flags() & py::array::c_style) &&
                        reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0;
  return is_plain ? static_cast<const T*>(array.data()) : nullptr;
}

using LoneShape = std::vector<py::ssize_t>;

inline Index size_of(const LoneShape& shape) {
  return std::accumulate(shape.begin(), shape.end(), Index{1}, std::multiplies<>());
}

// The same, if it also has this shape.
template <class T, class Shape = std::initializer_list<py::ssize_t>>
const T* plain_data(py::handle given, const Shape& shape) {
  const T* data = plain_data<T>(given);
  if (!data) return nullptr;
  const auto array = py::reinterpret_borrow<py::array>(given);
  const bool fits =
      std::equal(shape.begin(), shape.end(), array.shape(), array.shape() + array.ndim());
  return fits ? data : nullptr;
}

// A new array, or None if fill(data) says that it failed.
template <class T, class Shape = std::initializer_list<py::ssize_t>, class Fill>
py::object filled_array(const Shape& shape, Fill fill) {
  py::array_t<T> result(LoneShape(shape.begin(), shape.end()));
  return fill(result.mutable_data()) ? py::object(std::move(result)) : py::none();
}

// A function of one argument, without the cost of pybind11's choice among overloads.
template <class Function>
py::object lone_function(Function function) {
  static PyMethodDef method{"lone",
                            [](PyObject* self, PyObject* argument) -> PyObject* {
                              try {
                                const auto* own =
                                    static_cast<Function*>(PyCapsule_GetPointer(self, nullptr));
                                return (*own)(py::handle(argument)).release().ptr();
                              } catch (py::error_already_set& error) {
                                error.restore();
                                return nullptr;
                              } catch (const std::bad_alloc&) {
                                return PyErr_NoMemory();
                              }
                            },
                            METH_O, nullptr};
  const py::capsule held(new Function(std::move(function)),
                         [](void* own) { delete static_cast<Function*>(own); });
  PyObject* const made = PyCFunction_New(&method, held.ptr());
  if (!made) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(made);
}

}  // namespace pyinverse::bindings

// CuPy's arrays as the kernels' arguments.
#pragma once

#include <pybind11/complex.h>
#include <pybind11/numpy.h>

#include "bindings/elementwise.hpp"

namespace pyinverse::bindings {

// Its attributes are read one by one, which is several times as quick as building
// __cuda_array_interface__.
struct DeviceArray {
  static constexpr Index kMostAxes = 8;
  std::uintptr_t data;
  Index axes, lengths[kMostAxes], strides[kMostAxes];
  char kind;
  Index itemsize;

  static DeviceArray of(const py::handle& array) {
    static const py::handle names[] = {interned("data"), interned("ptr"), interned("shape"),
                                       interned("strides"), interned("dtype")};
    const auto& [data, pointer, shape, strides, dtype] = names;
    const py::tuple lengths = array.attr(shape), steps = array.attr(strides);
    const py::dtype type = array.attr(dtype);
    require(lengths.size() <= kMostAxes, "an array has too many axes for a kernel");
    DeviceArray view;
    view.data = array.attr(data).attr(pointer).cast<std::uintptr_t>();
    view.axes = lengths.size();
    view.kind = type.kind();
    view.itemsize = type.itemsize();
    for (Index axis = 0; axis < view.axes; ++axis) {
      view.lengths[axis] = lengths[axis].cast<Index>();
      view.strides[axis] = steps[axis].cast<Index>();
    }
    return view;
  }

  Index ndim() const { return axes; }
  Index shape(int axis) const {
    require(axis < axes, "an array has too few axes for a kernel");
    return lengths[axis];
  }
  Index size() const {
    Index count = 1;
    for (Index axis = 0; axis < axes; ++axis) count *= lengths[axis];
    return count;
  }
  bool is_contiguous() const {
    Index step = itemsize;
    for (Index axis = axes - 1; axis >= 0; step *= lengths[axis--]) {
      if (lengths[axis] > 1 && strides[axis] != step) return size() == 0;
    }
    return true;
  }
  template <class T>
  bool holds() const {
    constexpr char wanted = std::is_same_v<T, bool>       ? 'b'
                            : std::is_floating_point_v<T> ? 'f'
                            : std::is_integral_v<T>       ? 'i'
                                                          : 'c';
    return kind == wanted && itemsize == sizeof(T);
  }

 private:
  static py::handle interned(const char* name) { return PyUnicode_InternFromString(name); }
};

struct Views {
  template <class T>
  static T* write(const DeviceArray& array, Index count) {
    require(array.is_contiguous(), "a kernel needs C-contiguous arrays");
    require(array.holds<T>(), "a kernel needs arrays of its own type");
    require(array.size() == count, "a kernel was given an array of the wrong size");
    return reinterpret_cast<T*>(array.data);
  }
  template <class T>
  static const T* read(const DeviceArray& array, Index count) {
    return write<T>(array, count);
  }

  static bool is_array(const py::handle& given) { return !PyFloat_Check(given.ptr()); }
  static Strided strided(const py::handle& given, bool) {
    const DeviceArray array = DeviceArray::of(given);
    require(array.holds<float>() || array.holds<double>() || array.holds<bool>(),
            "an operand must hold floats or truth values");
    require(array.axes <= kElementwiseAxes, "an operand has too many axes");
    Strided view{};
    view.storage = array.holds<float>()    ? Storage::float32
                   : array.holds<double>() ? Storage::float64
                                           : Storage::truth;
    view.data = reinterpret_cast<char*>(array.data);
    view.ndim = array.axes;
    std::copy_n(array.lengths, array.axes, view.shape);
    std::copy_n(array.strides, array.axes, view.strides);
    return view;
  }
};

}  // namespace pyinverse::bindings

template <>
struct pybind11::detail::type_caster<pyinverse::bindings::DeviceArray> {
  PYBIND11_TYPE_CASTER(pyinverse::bindings::DeviceArray, const_name("cupy.ndarray"));

  bool load(handle array, bool) {
    value = pyinverse::bindings::DeviceArray::of(array);
    return true;
  }
};

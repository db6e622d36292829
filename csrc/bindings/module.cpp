#include "bindings/support.hpp"

namespace pyinverse::bindings {
namespace {

template <class T>
void bind_table(py::module_& module, const char* name) {
  py::class_<KernelTable<T>> table(module, name);
  table.def(py::init([](const std::string& isa) { return KernelTable<T>{kernels_for<T>(isa)}; }));
  table.def_property_readonly("lanes", [](const KernelTable<T>& t) { return t.kernels.lanes(); });
  bind_correlation(table);
  bind_solvers(table);
  bind_sampling(table);
  bind_spectral(table);
  bind_periodic(table);
}

}  // namespace

PYBIND11_MODULE(_pyinverse_native, module) {
  module.doc() = "The C++ kernels of pyinverse. Not a public interface.";
  module.def("supported_isas", &supported_isas);
  bind_lone(module);
  bind_table<float>(module, "Float32Kernels");
  bind_table<double>(module, "Float64Kernels");
}

}  // namespace pyinverse::bindings

// Picks among the builds of kernels.cpp.
#include <algorithm>
#include <stdexcept>

#include "cpu/kernels.hpp"

namespace pyinverse {

#define DECLARE_BUILD(isa)     \
  namespace isa {              \
  template <class T>           \
  const Kernels<T>& kernels(); \
  }
DECLARE_BUILD(baseline)
DECLARE_BUILD(avx2)
DECLARE_BUILD(avx512)

std::vector<std::string> supported_isas() {
  std::vector<std::string> names{"baseline"};
#ifdef PYINVERSE_X86
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return names;
  names.push_back("avx2");
#ifndef PYINVERSE_EMULATE_AVX512
  if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512dq") ||
      !__builtin_cpu_supports("avx512vl")) {
    return names;
  }
#endif
  names.push_back("avx512");
#endif
  return names;
}

template <class T>
const Kernels<T>& kernels_for(const std::string& isa) {
  static const auto supported = supported_isas();
  if (std::find(supported.begin(), supported.end(), isa) == supported.end()) {
    throw std::invalid_argument("this CPU cannot run the instruction set " + isa);
  }
#ifdef PYINVERSE_X86
  if (isa == "avx512") return avx512::kernels<T>();
  if (isa == "avx2") return avx2::kernels<T>();
#endif
  return baseline::kernels<T>();
}

template const Kernels<float>& kernels_for(const std::string&);
template const Kernels<double>& kernels_for(const std::string&);

}  // namespace pyinverse

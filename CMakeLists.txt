cmake_minimum_required(VERSION 3.20)
project(pyinverse LANGUAGES NONE)

option(PYINVERSE_EMULATE_AVX512 "Build the 512-bit kernels from AVX2 instructions, for testing" OFF)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(WARNING "No C++ compiler found: pyinverse will run on its Numba back end.")
  return()
endif()
enable_language(CXX)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang" OR MSVC)
  message(WARNING "The kernels need GCC or Clang: pyinverse will run on its Numba back end.")
  return()
endif()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move code between instruction sets.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)
add_compile_options(-Wall -Wextra -Wno-psabi -ffp-contract=fast -fno-math-errno)
include_directories(csrc)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS csrc/bindings/*.cpp)
pybind11_add_module(_pyinverse_native ${bindings}
  csrc/cpu/dispatch.cpp csrc/cpu/fft_tables.cpp csrc/cpu/pool.cpp)
target_link_libraries(_pyinverse_native PRIVATE Threads::Threads)

# Call this from the oldest instruction set to the newest. The linker keeps the first copy of a
# standard-library template, so no object ends up calling a copy newer than itself.
function(add_kernels isa vector_bytes)
  add_library(kernels_${isa} OBJECT csrc/cpu/kernels.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE PYINVERSE_ISA=${isa} VECTOR_BYTES=${vector_bytes})
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_link_libraries(_pyinverse_native PRIVATE kernels_${isa})
endfunction()

add_kernels(baseline 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 32 -mavx2 -mfma)
  if(PYINVERSE_EMULATE_AVX512)
    add_kernels(avx512 64 -mavx2 -mfma -O1)
    target_compile_definitions(_pyinverse_native PRIVATE PYINVERSE_EMULATE_AVX512)
  else()
    add_kernels(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  endif()
  target_compile_definitions(_pyinverse_native PRIVATE PYINVERSE_X86)
endif()

# Outside the package, so that a checkout's pyinverse/ folder cannot hide it.
install(TARGETS _pyinverse_native DESTINATION .)

cmake_minimum_required(VERSION 3.20)
project(pyinverse LANGUAGES NONE)

option(PYINVERSE_EMULATE_AVX512 "Build the 512-bit kernels from AVX2 instructions, for testing" OFF)

set(PYINVERSE_CUDA AUTO CACHE STRING "Build the CUDA kernels: AUTO (if nvcc is found), ON or OFF")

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
add_compile_options(
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-psabi;-ffp-contract=fast;-fno-math-errno>")
include_directories(csrc)

set(PYBIND11_FINDPYTHON ON)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

set(bindings
  csrc/bindings/module.cpp csrc/bindings/correlation.cpp csrc/bindings/periodic.cpp
  csrc/bindings/lone.cpp csrc/bindings/sampling.cpp csrc/bindings/solvers.cpp csrc/bindings/spectral.cpp)
pybind11_add_module(_pyinverse_native ${bindings}
  csrc/common/fft_tables.cpp csrc/common/fourier_tables.cpp
  csrc/cpu/dispatch.cpp csrc/cpu/pool.cpp csrc/cpu/scratch.cpp)
target_link_libraries(_pyinverse_native PRIVATE Threads::Threads)
# As one unit, since most of each binding's build time is pybind11's own code.
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
set_target_properties(_pyinverse_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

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
    add_kernels(avx512 64 -mavx2 -mfma)
    target_compile_definitions(_pyinverse_native PRIVATE PYINVERSE_EMULATE_AVX512)
  else()
    add_kernels(avx512 64 -mavx512f -mavx512dq -mavx512vl -mfma -mprefer-vector-width=512)
  endif()
  target_compile_definitions(_pyinverse_native PRIVATE PYINVERSE_X86)
endif()

# Outside the package, so that a checkout's pyinverse/ folder cannot hide it.
install(TARGETS _pyinverse_native DESTINATION .)

if(PYINVERSE_CUDA STREQUAL "AUTO")
  check_language(CUDA)
endif()
if(PYINVERSE_CUDA STREQUAL "ON" OR (PYINVERSE_CUDA STREQUAL "AUTO" AND CMAKE_CUDA_COMPILER))
  if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
  endif()
  enable_language(CUDA)
  pybind11_add_module(_pyinverse_cuda
    csrc/bindings/cuda.cpp csrc/cuda/kernels.cu csrc/cuda/shrink.cu csrc/cuda/sweep.cu csrc/cuda/tiles.cu)
  set_target_properties(_pyinverse_cuda PROPERTIES CUDA_STANDARD 17 CUDA_RUNTIME_LIBRARY Static)
  target_compile_options(_pyinverse_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr>)
  install(TARGETS _pyinverse_cuda DESTINATION .)
endif()

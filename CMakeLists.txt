cmake_minimum_required(VERSION 3.26...4.1)
project(jax_gpuops LANGUAGES CXX)

option(JAX_GPUOPS_CUDA "Build the CUDA kernels" ${LINUX})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CUDA_STANDARD 20)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_STATIC NOMINSIZE csrc/module.cc)
install(TARGETS _native LIBRARY DESTINATION jax_gpuops)

if(NOT JAX_GPUOPS_CUDA)
  return()
endif()

if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  # Machine code for Ampere, Ada and Hopper, and PTX for what came after.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
include(cmake/nvcc.cmake)
enable_language(CUDA)

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0], end='')"
  OUTPUT_VARIABLE jaxlib_dir COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/ffi/*.cc csrc/kernels/*.cc csrc/kernels/*.cu)
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
target_sources(_native PRIVATE ${sources})
target_include_directories(_native PRIVATE csrc)
target_include_directories(_native SYSTEM PRIVATE "${jaxlib_dir}/include" ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(_native PRIVATE GPUOPS_ARCHITECTURES="${architectures}")
target_compile_options(_native PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-unknown-pragmas>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--compress-mode=size>")
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden)
target_link_directories(_native PRIVATE ${wheel_cuda_libraries})

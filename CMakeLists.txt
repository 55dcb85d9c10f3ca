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

add_library(kernel_settings INTERFACE)
target_include_directories(kernel_settings INTERFACE csrc)
target_compile_options(kernel_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-unknown-pragmas>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;--compress-mode=size>")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/ffi/*.cc csrc/kernels/*.cc csrc/kernels/*.cu)
set(hopper_source "${PROJECT_SOURCE_DIR}/csrc/kernels/attention/hopper.cu")
list(REMOVE_ITEM sources "${hopper_source}")
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
target_sources(_native PRIVATE ${sources})
target_link_libraries(_native PRIVATE kernel_settings)
target_include_directories(_native SYSTEM PRIVATE "${jaxlib_dir}/include" ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_compile_definitions(_native PRIVATE GPUOPS_ARCHITECTURES="${architectures}")
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden)
target_link_directories(_native PRIVATE ${wheel_cuda_libraries})

# wgmma exists on sm_90a alone, so its kernels are built apart, whenever Hopper may be a target.
if(architectures MATCHES "90|all|native")
  add_library(hopper OBJECT "${hopper_source}")
  target_link_libraries(hopper PRIVATE kernel_settings)
  set_target_properties(hopper PROPERTIES
    CUDA_ARCHITECTURES 90a-real
    CUDA_VISIBILITY_PRESET hidden
    POSITION_INDEPENDENT_CODE ON)
  target_link_libraries(_native PRIVATE hopper)
  target_compile_definitions(_native PRIVATE GPUOPS_HAS_HOPPER)
endif()

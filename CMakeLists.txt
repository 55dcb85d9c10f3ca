cmake_minimum_required(VERSION 3.26...4.1)
project(jax_gpuops LANGUAGES CXX)

option(JAX_GPUOPS_CUDA "Build the CUDA kernels" ${LINUX})
option(JAX_GPUOPS_RELEASE "Build for every supported GPU, and for old Linux systems" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CUDA_STANDARD 20)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_STATIC NOMINSIZE csrc/module.cc)
install(TARGETS _native LIBRARY DESTINATION jax_gpuops)

if(NOT JAX_GPUOPS_CUDA)
  return()
endif()

include(cmake/nvcc.cmake)
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  include(cmake/architectures.cmake)
  if(NOT CMAKE_CUDA_ARCHITECTURES)
    message(STATUS "No GPU here is new enough for the kernels, so none are built")
    return()
  endif()
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12.8)
  message(FATAL_ERROR "jax_gpuops needs CUDA 12.8 or later, and ${CMAKE_CUDA_COMPILER} is "
    "${CMAKE_CUDA_COMPILER_VERSION}. Without CUDACXX, pip fetches an nvcc that serves.")
endif()
if(COMMAND check_driver)
  check_driver(${CMAKE_CUDA_COMPILER_VERSION})
endif()

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import jaxlib; print(jaxlib.__path__[0], end='')"
  OUTPUT_VARIABLE jaxlib_dir COMMAND_ERROR_IS_FATAL ANY)

add_library(kernel_settings INTERFACE)
target_include_directories(kernel_settings INTERFACE csrc)
# Drivers before CUDA 12.4 cannot read what nvcc's --compress-mode makes.
target_compile_options(kernel_settings INTERFACE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wno-unknown-pragmas>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all>")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS csrc/core/*.cc csrc/ffi/*.cc csrc/kernels/*.cc csrc/kernels/*.cu)
set(hopper_source "${PROJECT_SOURCE_DIR}/csrc/kernels/attention/hopper.cu")
list(REMOVE_ITEM sources "${hopper_source}")
list(JOIN CMAKE_CUDA_ARCHITECTURES " " architectures)
target_sources(_native PRIVATE ${sources})
target_link_libraries(_native PRIVATE kernel_settings)
# The host's compiler needs libcu++ too, which CUDA 13 keeps in a folder of its own.
list(TRANSFORM CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES APPEND /cccl OUTPUT_VARIABLE cccl_directories)
target_include_directories(_native SYSTEM PRIVATE "${jaxlib_dir}/include" ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES} ${cccl_directories})
target_compile_definitions(_native PRIVATE GPUOPS_ARCHITECTURES="${architectures}")
set_target_properties(_native PROPERTIES
  CUDA_ARCHITECTURES "${CMAKE_CUDA_ARCHITECTURES}"
  CUDA_RUNTIME_LIBRARY Static
  CUDA_VISIBILITY_PRESET hidden)
target_link_directories(_native PRIVATE ${wheel_cuda_libraries})
if(hopper_and_later)
  # Most of nvcc's time goes into making PTX, so these share Hopper's. CMake cannot say that.
  set_target_properties(_native PROPERTIES CUDA_ARCHITECTURES 80-real)
  target_compile_options(_native PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--generate-code=arch=compute_90,code=[${hopper_and_later}]>")
endif()
if(JAX_GPUOPS_RELEASE)
  # The systems that manylinux_2_28 covers have a C++ library from before C++20.
  target_link_options(_native PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)
endif()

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

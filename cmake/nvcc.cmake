# Points CMake at the nvcc in NVIDIA's wheels, when they are installed and the user named no other.
# An isolated build always has them; any other build falls back on the nvcc that CMake finds.
if(DEFINED CMAKE_CUDA_COMPILER OR DEFINED ENV{CUDACXX})
  return()
endif()

execute_process(
  COMMAND "${Python_EXECUTABLE}" -c "import sys; print(*sys.path, sep=';', end='')"
  OUTPUT_VARIABLE python_path COMMAND_ERROR_IS_FATAL ANY)
find_program(wheel_nvcc nvcc PATHS ${python_path} PATH_SUFFIXES nvidia/cu13/bin NO_DEFAULT_PATH NO_CACHE)
if(wheel_nvcc)
  set(CMAKE_CUDA_COMPILER "${wheel_nvcc}")
  # nvcc looks for its libraries in lib64, and the wheels put them in lib.
  cmake_path(GET wheel_nvcc PARENT_PATH wheel_bin)
  set(wheel_cuda_libraries "${wheel_bin}/../lib")
  string(APPEND CMAKE_CUDA_FLAGS_INIT " -L\"${wheel_cuda_libraries}\"")
endif()

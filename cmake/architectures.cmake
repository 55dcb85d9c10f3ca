# Sets CMAKE_CUDA_ARCHITECTURES to those of this machine's GPUs that the kernels support, and
# driver_cuda_major to the CUDA version of its driver. Without a GPU, or for a release, it takes
# the full list.
execute_process(
  COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
  OUTPUT_VARIABLE capabilities RESULT_VARIABLE status ERROR_QUIET)
string(REGEX MATCHALL "[0-9]+\\.[0-9]" capabilities "${capabilities}")

if(status EQUAL 0 AND capabilities AND NOT JAX_GPUOPS_RELEASE)
  set(CMAKE_CUDA_ARCHITECTURES "")
  list(REMOVE_DUPLICATES capabilities)
  foreach(capability IN LISTS capabilities)
    if(capability VERSION_GREATER_EQUAL 8.0)
      string(REPLACE "." "" architecture "${capability}")
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${architecture}-real)
    endif()
  endforeach()
  execute_process(COMMAND nvidia-smi OUTPUT_VARIABLE summary)
  if(summary MATCHES "CUDA[A-Z ]* Version *: *([0-9]+)")
    set(driver_cuda_major ${CMAKE_MATCH_1})
  endif()
else()
  # Machine code for Ampere and Ada, Hopper and both kinds of Blackwell, and PTX for what follows.
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90 100-real 120-real)
  set(hopper_and_later sm_90,sm_100,sm_120,compute_90)
endif()

# Stops now, instead of compiling for minutes what this machine could not run.
function(check_driver nvcc_version)
  string(REGEX MATCH "^[0-9]+" nvcc_major "${nvcc_version}")
  if(driver_cuda_major LESS nvcc_major)
    message(FATAL_ERROR
      "This machine's NVIDIA driver supports CUDA ${driver_cuda_major}, and cannot run what nvcc "
      "${nvcc_version} builds. Do one of these:\n"
      "  Run `make wheel`, and install dist/*.whl. It serves drivers for CUDA 12 and 13.\n"
      "  Set CUDACXX to an nvcc 12.8 or 12.9 that works on this system.\n"
      "  Update the driver.\n"
      "To build for another machine, name its GPUs in CUDAARCHS.")
  endif()
endfunction()

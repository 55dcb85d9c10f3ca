#include "kernels/attention/path_definitions.cuh"
#include "kernels/attention/warp_mma.cuh"

template struct gpuops::attention::Kernels<gpuops::attention::WarpMma>;

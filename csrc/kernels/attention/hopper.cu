#include "kernels/attention/path_definitions.cuh"
#include "kernels/attention/warpgroup_mma.cuh"

template struct gpuops::attention::Kernels<gpuops::attention::WarpgroupMma>;

#include "kernels/scatter/combine_partials.cuh"

namespace gpuops::scatter {

#define GPUOPS_INSTANTIATE(...)                                                            \
  template cudaError_t combine_partials(const Partials<__VA_ARGS__::Total>&,               \
                                        const Output<__VA_ARGS__>&, int64_t, PartialsPlan, \
                                        cudaStream_t)
GPUOPS_INSTANTIATE(Sum<uint8_t>);
GPUOPS_INSTANTIATE(Sum<uint16_t>);
GPUOPS_INSTANTIATE(Sum<uint32_t>);
GPUOPS_INSTANTIATE(Sum<uint64_t>);
GPUOPS_INSTANTIATE(Sum<__half>);
GPUOPS_INSTANTIATE(Sum<__nv_bfloat16>);
GPUOPS_INSTANTIATE(Sum<float>);
GPUOPS_INSTANTIATE(Sum<double>);
GPUOPS_INSTANTIATE(Sum<float, __half>);
GPUOPS_INSTANTIATE(Sum<float, __nv_bfloat16>);
GPUOPS_INSTANTIATE(Extremum<uint8_t>);
GPUOPS_INSTANTIATE(Extremum<uint16_t>);
GPUOPS_INSTANTIATE(Extremum<uint32_t>);
GPUOPS_INSTANTIATE(Extremum<uint64_t>);
GPUOPS_INSTANTIATE(LastWrite<uint8_t>);
GPUOPS_INSTANTIATE(LastWrite<uint16_t>);
GPUOPS_INSTANTIATE(LastWrite<uint32_t>);

}  // namespace gpuops::scatter

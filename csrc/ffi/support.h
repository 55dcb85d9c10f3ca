// What handlers share: XLA's buffers as Arrays, and CUDA's status as XLA's.
#pragma once

#include <cuda_runtime_api.h>

#include <initializer_list>
#include <string_view>

#include "core/array.h"
#include "xla/ffi/api/ffi.h"

namespace gpuops {

namespace ffi = xla::ffi;

// Every handler only enqueues kernels on XLA's stream, so XLA may capture it in a CUDA graph.
inline constexpr auto kCapturable = ffi::Traits::kCmdBufferCompatible;

inline auto bind_on_stream() { return ffi::Ffi::Bind().Ctx<ffi::PlatformStream<cudaStream_t>>(); }

// Drops the last axis, which has size 1 and is there only for XLA's partitioner.
Array to_array(const ffi::AnyBuffer& buffer);

// Whether kernels can address these: whole bytes, aligned to a vector.
bool addressable(std::initializer_list<Array> arrays);

// For buffers that the Python layer would not have sent.
ffi::Error malformed_call(std::string_view function);

ffi::Error to_error(std::string_view function, cudaError_t status);

}  // namespace gpuops

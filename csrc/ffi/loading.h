// Loads a call's kernels in the FFI's initialize stage.
//
// CUDA loads a kernel at its first launch, and that waits for every running kernel on the device.
// In the execute stage, one of those may be a collective that waits for this very call: a hang.
// XLA initializes all of a program, on each device, before it executes any.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "xla/ffi/api/ffi.h"

namespace gpuops {

// Calls `launch` with a stream that records its launches into a graph, and throws the graph away.
// This loads exactly the kernels that a call needs, CUB's too, and runs none of them.
void rehearse(const std::function<void(cudaStream_t)>& launch);

// XLA initializes a program before every run. This passes a call on to the handler only if none
// like it has been passed on for the current device.
XLA_FFI_Error* once_for_each_kind_of_call(const xla::ffi::Ffi& handler, XLA_FFI_CallFrame* frame);

// After a change to the device's limits, by which calls choose their kernels.
void forget_rehearsals();

}  // namespace gpuops

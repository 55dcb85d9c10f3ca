// Loads a call's kernels in the FFI's initialize stage.
//
// CUDA loads a kernel at its first launch, and that waits for every running kernel on the device.
// In the execute stage, one of those may be a collective that waits for this very call: a hang.
// XLA initializes all of a program, on each device, before it executes any.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "xla/ffi/api/c_api.h"

namespace gpuops {

// Rehearses the call, unless one like it has been on this device: runs `execute` on a stream that
// records its launches into a graph, and throws that away. This loads exactly the kernels that the
// call needs, CUB's too, and runs none.
XLA_FFI_Error* load_kernels(XLA_FFI_Handler* execute, XLA_FFI_CallFrame* frame);

// The stream for a handler to use instead of XLA's, while this thread is in `load_kernels`.
std::optional<cudaStream_t> rehearsal_stream();

// After a change to the device's limits, by which calls choose their kernels.
void forget_rehearsals();

}  // namespace gpuops

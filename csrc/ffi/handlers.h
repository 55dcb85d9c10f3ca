#pragma once

#include "xla/ffi/api/ffi.h"

namespace gpuops {

XLA_FFI_DECLARE_HANDLER_SYMBOL(DiagGather);
XLA_FFI_DECLARE_HANDLER_SYMBOL(DiagScatter);
XLA_FFI_DECLARE_HANDLER_SYMBOL(Gather);
XLA_FFI_DECLARE_HANDLER_SYMBOL(Mod);

}  // namespace gpuops

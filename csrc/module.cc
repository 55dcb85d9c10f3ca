#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#ifdef GPUOPS_ARCHITECTURES
#include "ffi/advice.h"
#include "ffi/handlers.h"
#endif

namespace nb = nanobind;

NB_MODULE(_native, m) {
  nb::dict handlers;
#ifdef GPUOPS_ARCHITECTURES
  // Exported programs store these names: a change to a call's buffers or attributes needs a new
  // one.
  const std::pair<const char*, XLA_FFI_Handler*> kHandlers[] = {
      {"jax_gpuops_diag_gather_v1", gpuops::DiagGather},
      {"jax_gpuops_diag_scatter_v1", gpuops::DiagScatter},
      {"jax_gpuops_gather_v1", gpuops::Gather},
      {"jax_gpuops_mod_v1", gpuops::Mod},
      {"jax_gpuops_row_dots_v1", gpuops::RowDots},
      {"jax_gpuops_scatter_add_v1", gpuops::ScatterAdd},
      {"jax_gpuops_weighted_row_sums_v1", gpuops::WeightedRowSums},
  };
  for (const auto& [target, handler] : kHandlers) {
    handlers[target] = nb::capsule(reinterpret_cast<void*>(handler));
  }
  m.attr("architectures") = GPUOPS_ARCHITECTURES;
  m.def("explain", [](int status) { return gpuops::explain(cudaError_t(status)); });
#else
  m.attr("architectures") = "";
#endif
  m.attr("handlers") = handlers;
}

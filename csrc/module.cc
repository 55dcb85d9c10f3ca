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
      {"jax_gpuops_allclose_v1", gpuops::AllClose},
      {"jax_gpuops_compress_v1", gpuops::Compress},
      {"jax_gpuops_compress_slots_v1", gpuops::CompressSlots},
      {"jax_gpuops_concatenate_v2", gpuops::Concatenate},
      {"jax_gpuops_diag_gather_v1", gpuops::DiagGather},
      {"jax_gpuops_diag_scatter_v1", gpuops::DiagScatter},
      {"jax_gpuops_expand_v1", gpuops::Expand},
      {"jax_gpuops_from_bool_v1", gpuops::FromBool},
      {"jax_gpuops_gather_v1", gpuops::Gather},
      {"jax_gpuops_logical_v1", gpuops::Logical},
      {"jax_gpuops_mod_v1", gpuops::Mod},
      {"jax_gpuops_nonzero_v1", gpuops::Nonzero},
      {"jax_gpuops_reduce_truth_v1", gpuops::ReduceTruth},
      {"jax_gpuops_relative_attention_v1", gpuops::RelativeAttention},
      {"jax_gpuops_relative_attention_gradients_v1", gpuops::RelativeAttentionGradients},
      {"jax_gpuops_row_dots_v1", gpuops::RowDots},
      {"jax_gpuops_scatter_add_v2", gpuops::ScatterAdd},
      {"jax_gpuops_strided_copy_v1", gpuops::StridedCopy},
      {"jax_gpuops_strided_place_v1", gpuops::StridedPlace},
      {"jax_gpuops_to_bool_v1", gpuops::ToBool},
      {"jax_gpuops_transpose_v1", gpuops::Transpose},
      {"jax_gpuops_weighted_row_sums_v2", gpuops::WeightedRowSums},
      {"jax_gpuops_where_v1", gpuops::Where},
      {"jax_gpuops_where_split_v1", gpuops::WhereSplit},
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

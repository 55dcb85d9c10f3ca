#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#ifdef GPUOPS_ARCHITECTURES
#include "core/device.h"
#include "ffi/advice.h"
#include "ffi/handlers.h"
#include "ffi/loading.h"
#include "ffi/support.h"
#endif

namespace nb = nanobind;

#ifdef GPUOPS_ARCHITECTURES
namespace gpuops {
namespace {

template <XLA_FFI_Handler* kExecute>
nb::dict stages() {
  XLA_FFI_Handler* const initialize = [](XLA_FFI_CallFrame* frame) {
    return load_kernels(kExecute, frame);
  };
  nb::dict stages;
  stages["initialize"] = nb::capsule(reinterpret_cast<void*>(initialize));
  stages["execute"] = nb::capsule(reinterpret_cast<void*>(kExecute));
  return stages;
}

void define(nb::module_& m) {
  // Exported programs store these names.
  nb::dict handlers;
  handlers["jax_gpuops_allclose_v1"] = stages<AllClose>();
  handlers["jax_gpuops_compress_v1"] = stages<Compress>();
  handlers["jax_gpuops_compress_slots_v1"] = stages<CompressSlots>();
  handlers["jax_gpuops_concatenate_v2"] = stages<Concatenate>();
  handlers["jax_gpuops_diag_gather_v1"] = stages<DiagGather>();
  handlers["jax_gpuops_diag_scatter_v1"] = stages<DiagScatter>();
  handlers["jax_gpuops_expand_v1"] = stages<Expand>();
  handlers["jax_gpuops_from_bool_v1"] = stages<FromBool>();
  handlers["jax_gpuops_gather_v1"] = stages<Gather>();
  handlers["jax_gpuops_logical_v1"] = stages<Logical>();
  handlers["jax_gpuops_mod_v1"] = stages<Mod>();
  handlers["jax_gpuops_nonzero_v1"] = stages<Nonzero>();
  handlers["jax_gpuops_reduce_truth_v1"] = stages<ReduceTruth>();
  handlers["jax_gpuops_relative_attention_v1"] = stages<RelativeAttention>();
  handlers["jax_gpuops_relative_attention_gradients_v1"] = stages<RelativeAttentionGradients>();
  handlers["jax_gpuops_row_dots_v1"] = stages<RowDots>();
  handlers["jax_gpuops_scatter_add_v2"] = stages<ScatterAdd>();
  handlers["jax_gpuops_strided_copy_v1"] = stages<StridedCopy>();
  handlers["jax_gpuops_strided_place_v1"] = stages<StridedPlace>();
  handlers["jax_gpuops_to_bool_v1"] = stages<ToBool>();
  handlers["jax_gpuops_transpose_v1"] = stages<Transpose>();
  handlers["jax_gpuops_weighted_row_sums_v2"] = stages<WeightedRowSums>();
  handlers["jax_gpuops_where_v1"] = stages<Where>();
  handlers["jax_gpuops_where_split_v1"] = stages<WhereSplit>();
  m.attr("handlers") = handlers;
  m.attr("architectures") = GPUOPS_ARCHITECTURES;
  m.def("driver_version", driver_version);
  m.def("driver_problem",
        [](int version) { return is_driver_too_old(version) ? explain_old_driver(version) : ""; });
  m.def("explain", [](int status) { return explain(cudaError_t(status)); });
  m.def("count_captured_calls", count_captured_calls);
  m.def(
      "emulate_device",
      [](int compute_capability, int multiprocessors, int shared_bytes) {
        emulate_device({compute_capability, multiprocessors, shared_bytes});
        forget_rehearsals();
      },
      nb::arg("compute_capability") = INT_MAX, nb::arg("multiprocessors") = INT_MAX,
      nb::arg("shared_bytes") = INT_MAX);
}

}  // namespace
}  // namespace gpuops
#endif

NB_MODULE(_native, m) {
#ifdef GPUOPS_ARCHITECTURES
  gpuops::define(m);
#else
  m.attr("architectures") = "";
  m.attr("handlers") = nb::dict();
#endif
}

#include "ffi/targets.h"

#include <atomic>

#include "ffi/handlers/attention.h"
#include "ffi/handlers/compact.h"
#include "ffi/handlers/diagonal.h"
#include "ffi/handlers/elementwise.h"
#include "ffi/handlers/gather.h"
#include "ffi/handlers/graph.h"
#include "ffi/handlers/layout.h"
#include "ffi/handlers/reduce.h"
#include "ffi/handlers/scatter.h"
#include "ffi/loading.h"

namespace gpuops {
namespace {

struct Target {
  std::string_view name, function;
  ffi::Error (*handle)(Call&);
};

template <auto kHandler>
constexpr Target target(std::string_view name, std::string_view function) {
  return {name, function, [](Call& call) { return call_with_buffers(call, kHandler); }};
}

// Exported programs store these names, with the prefix "jax_gpuops_". Under its name, a target may
// gain only what is optional, and whose absence keeps the old meaning.
constexpr Target kTargets[] = {
    target<graph::handle_aggregate>("aggregate_v1", "propagate"),
    target<reduce::handle_allclose>("allclose_v1", "allclose"),
    target<compact::handle_slots>("compress_slots_v1", "compress"),
    target<compact::handle_compress>("compress_v1", "compress"),
    target<layout::handle_concatenate>("concatenate_v2", "concatenate"),
    target<diagonal::handle<diagonal::Shear::kGather>>("diag_gather_v1", "diag_gather"),
    target<diagonal::handle<diagonal::Shear::kScatter>>("diag_scatter_v1", "diag_scatter"),
    target<graph::handle_edge_dots>("edge_dots_v1", "edge_dot"),
    target<compact::handle_expand>("expand_v1", "compress"),
    target<elementwise::handle_from_bool>("from_bool_v1", "astype"),
    target<gather::handle>("gather_v1", "gather"),
    target<scatter::handle_grouping>("group_ids_v1", "group_ids"),
    target<elementwise::handle_logical>("logical_v1", "logical"),
    target<graph::handle_map>("map_edges_v1", "propagate"),
    target<elementwise::handle_mod>("mod_v1", "mod"),
    target<compact::handle_nonzero>("nonzero_v1", "nonzero"),
    target<reduce::handle_truth>("reduce_truth_v1", "all, any or count_nonzero"),
    target<attention::handle_backward>("relative_attention_gradients_v1", "relative_attention"),
    target<attention::handle_forward>("relative_attention_v1", "relative_attention"),
    target<graph::handle_row_dots>("row_dots_v1", "embedding_bag"),
    target<scatter::handle>("scatter_add_v2", "scatter_add"),
    target<layout::handle_strided_copy>("strided_copy_v1", "strided_copy"),
    target<layout::handle_strided_place>("strided_place_v1", "strided_copy"),
    target<elementwise::handle_to_bool>("to_bool_v1", "astype"),
    target<layout::handle_transpose>("transpose_v1", "transpose"),
    target<scatter::handle_weighted>("weighted_row_sums_v2", "embedding_bag"),
    target<elementwise::handle_split>("where_split_v1", "where"),
    target<elementwise::handle_where>("where_v1", "where"),
};

std::atomic<int64_t> captured_calls;

ffi::Error handle(const Target& target, ffi::RemainingArgs operands, ffi::RemainingRets results,
                  ffi::Dictionary attributes, Purpose purpose, cudaStream_t stream) {
  Call call(target.function, operands, results, attributes, purpose, stream);
  // No handler has anything to do if its first result is empty, so none need expect that.
  if (call.result(0, "out").shape.count() == 0) return ffi::Error::Success();
  return target.handle(call);
}

template <ffi::ExecutionStage kStage>
auto bind_call() {
  return ffi::Ffi::Bind<kStage>().RemainingArgs().RemainingRets().Attrs();
}

// Handlers only enqueue work on XLA's stream, so XLA may capture them in a CUDA graph.
constexpr auto kCapturable = ffi::Traits::kCmdBufferCompatible;

ffi::Ffi* make_execute(const Target& target) {
  const auto execute = [&target](auto operands, auto results, auto attributes,
                                 cudaStream_t stream) {
    cudaStreamCaptureStatus status{};
    cudaStreamIsCapturing(stream, &status);
    if (status == cudaStreamCaptureStatusActive) ++captured_calls;
    return handle(target, operands, results, attributes, Purpose::kExecute, stream);
  };
  return bind_call<ffi::ExecutionStage::kExecute>()
      .Ctx<ffi::PlatformStream<cudaStream_t>>()
      .To(execute, {kCapturable})
      .release();
}

ffi::Ffi* make_initialize(const Target& target) {
  const auto initialize = [&target](auto operands, auto results, auto attributes) {
    // A failure is not reported here. The call may never be executed, and fails again if it is.
    rehearse([&](cudaStream_t stream) {
      handle(target, operands, results, attributes, Purpose::kLoadKernels, stream);
    });
    return ffi::Error::Success();
  };
  return bind_call<ffi::ExecutionStage::kInitialize>().To(initialize, {kCapturable}).release();
}

ffi::Ffi* make_check(const Target& target) {
  const auto check = [&target](auto operands, auto results, auto attributes) {
    return handle(target, operands, results, attributes, Purpose::kCheck, nullptr);
  };
  return bind_call<ffi::ExecutionStage::kExecute>().To(check).release();
}

// XLA takes plain function pointers, so each target and stage needs a function of its own.
template <size_t kTarget, ffi::Ffi* (*kMake)(const Target&)>
XLA_FFI_Error* entry_point(XLA_FFI_CallFrame* frame) {
  static ffi::Ffi* const handler = kMake(kTargets[kTarget]);
  if (kMake == make_initialize) return once_for_each_kind_of_call(*handler, frame);
  return handler->Call(frame);
}

template <size_t... I>
std::vector<Stages> stages_of(std::index_sequence<I...>) {
  return {{kTargets[I].name, entry_point<I, make_initialize>, entry_point<I, make_execute>,
           entry_point<I, make_check>}...};
}

}  // namespace

std::vector<Stages> all_targets() {
  return stages_of(std::make_index_sequence<std::size(kTargets)>{});
}

std::vector<std::string_view> graph_operand_names() {
  return {graph::kOperandNames.begin(), graph::kOperandNames.end()};
}

int64_t count_captured_calls() { return captured_calls; }

int64_t count_scatters(int strategy) { return scatter::strategy_counts.at(strategy); }

}  // namespace gpuops

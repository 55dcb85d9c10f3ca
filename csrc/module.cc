// What Python gets: the handlers, and the planners with their codes and limits. So Python repeats
// no constant or decision of the kernels. jax_gpuops/_native.pyi describes each name.
#include <nanobind/nanobind.h>
#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

namespace nb = nanobind;

#ifdef GPUOPS_ARCHITECTURES
#include "core/device.h"
#include "ffi/advice.h"
#include "ffi/loading.h"
#include "ffi/targets.h"
#include "kernels/attention/attention.h"
#include "kernels/compact/plan.h"
#include "kernels/elementwise/logic.h"
#include "kernels/graph/graph.h"
#include "kernels/layout/layout.h"
#include "kernels/scatter/geometry.h"
#include "kernels/scatter/plan.h"

namespace gpuops {
namespace {

using namespace nb::literals;
using Sizes = std::vector<int64_t>;

template <class Enum>
nb::dict codes(std::initializer_list<std::pair<const char*, Enum>> named) {
  nb::dict dictionary;
  for (const auto& [name, code] : named) dictionary[name] = int64_t(code);
  return dictionary;
}

void define_handlers(nb::module_& m) {
  const auto capsule = [](XLA_FFI_Handler* handler) {
    return nb::capsule(reinterpret_cast<void*>(handler));
  };
  nb::dict handlers, checkers;
  for (const Stages& stages : all_targets()) {
    const std::string target = "jax_gpuops_" + std::string(stages.target);
    nb::dict by_stage;
    by_stage["initialize"] = capsule(stages.initialize);
    by_stage["execute"] = capsule(stages.execute);
    handlers[target.c_str()] = by_stage;
    checkers[target.c_str()] = capsule(stages.check);
  }
  m.attr("handlers") = handlers;
  m.attr("checkers") = checkers;
  m.def("count_captured_calls", count_captured_calls);
}

void define_device(nb::module_& m) {
  m.attr("architectures") = GPUOPS_ARCHITECTURES;
  m.def("driver_version", driver_version);
  m.def("driver_problem",
        [](int version) { return is_driver_too_old(version) ? explain_old_driver(version) : ""; });
  m.def("explain", [](int status) { return explain(cudaError_t(status)); });
  const auto emulate = [](int compute_capability, int multiprocessors, int shared_bytes) {
    emulate_device({compute_capability, multiprocessors, shared_bytes});
    forget_rehearsals();
  };
  m.def("emulate_device", emulate, "compute_capability"_a = INT_MAX, "multiprocessors"_a = INT_MAX,
        "shared_bytes"_a = INT_MAX);
}

void define_codes_and_limits(nb::module_& m) {
  using attention::Path, elementwise::Logic, graph::Combiner, graph::Map, scatter::Order,
      scatter::Reduction;
  nb::dict all;
  all["mode"] = codes<Mode>(
      {{"fill", Mode::kFill}, {"clip", Mode::kClip}, {"wrap", Mode::kWrap}, {"drop", Mode::kDrop}});
  all["logic"] = codes<Logic>({{"and", Logic::kAnd}, {"or", Logic::kOr}, {"xor", Logic::kXor}});
  all["order"] = codes<Order>({{"any", Order::kAny},
                               {"sorted", Order::kSorted},
                               {"all_zero", Order::kAllZero},
                               {"unique", Order::kUnique},
                               {"grouped", Order::kGrouped}});
  all["reduction"] = codes<Reduction>({{"sum", Reduction::kSum},
                                       {"max", Reduction::kMax},
                                       {"min", Reduction::kMin},
                                       {"last", Reduction::kLast}});
  all["combiner"] = codes<Combiner>({{"sum", Combiner::kSum},
                                     {"mean", Combiner::kMean},
                                     {"max", Combiner::kMax},
                                     {"min", Combiner::kMin},
                                     {"softmax", Combiner::kSoftmax}});
  all["map"] = codes<Map>({{"product", Map::kProduct},
                           {"softmax", Map::kSoftmax},
                           {"softmax_tangent", Map::kSoftmaxTangent}});
  all["path"] = codes<Path>(
      {{"best", Path::kBest}, {"portable", Path::kPortable}, {"smallest", Path::kSmallest}});
  m.attr("codes") = all;
  m.attr("max_rank") = kMaxRank;
  m.attr("vector_bytes") = kVectorBytes;
  m.attr("scratch_alignment") = Scratch::kAlignment;
  m.attr("max_32_bit_count") = kMax32BitCount;
  m.attr("graph_operands") = graph_operand_names();
  m.attr("max_concatenated") = layout::kMaxConcatenated;
}

void define_scatter(nb::module_ m) {
  using namespace scatter;
  m.attr("strategies") = kStrategyNames;
  m.def("count_calls", count_scatters);
  m.def("grouping_bytes", grouping_bytes, "rows"_a, "length"_a, "size"_a);
  m.def("scratch_bound", [](int strategy) {
    const ScratchBound bound = scratch_bound(Strategy(strategy));
    return std::pair(bound.fixed_bytes, bound.bytes_per_entry);
  });
  const auto plan_from_shapes =
      [](const Sizes& out, const Sizes& updates, const Sizes& indices,
         const std::optional<std::pair<Sizes, Sizes>>& sources_and_weights, int axis, int itemsize,
         bool is_complex, int64_t order, int64_t reduction,
         int64_t allowed) -> std::optional<std::pair<int, int64_t>> {
    const DType dtype{is_complex ? Kind::kComplex : Kind::kOpaque, itemsize};
    const auto array = [&](const Sizes& sizes) { return Array{nullptr, dtype, {sizes}}; };
    Scatter scatter{.updates = array(updates),
                    .indices = array(indices),
                    .out = array(out),
                    .axis = axis,
                    .order = Order(order),
                    .reduction = Reduction(reduction)};
    if (sources_and_weights) {
      scatter.weighted = WeightedRows{.sources = array(sources_and_weights->first),
                                      .weights = array(sources_and_weights->second)};
    }
    const auto chosen = plan(Problem(scatter), allowed);
    if (!chosen) return {};
    return std::pair(int(chosen->strategy), chosen->scratch_bytes);
  };
  m.def("plan", plan_from_shapes, "out"_a, "updates"_a, "indices"_a, "sources_and_weights"_a.none(),
        "axis"_a, "itemsize"_a, "is_complex"_a, "order"_a, "reduction"_a, "allowed"_a);
}

void define_compact(nb::module_ m) {
  m.attr("max_rows") = compact::kMaxRows;
  m.attr("tile_size") = compact::kTileSize;
  m.attr("tile_state_bytes") = sizeof(compact::TileState);
  m.def("scratch_bytes", [](int64_t rows, int64_t row_size, int64_t filled) {
    return compact::Plan(rows, row_size, filled).scratch_bytes;
  });
}

void define_attention(nb::module_ m) {
  using namespace attention;
  m.attr("tensors") = kTensorNames;
  m.attr("max_head_size") = kMaxHeadSize;
  m.attr("head_size_step") = kHeadSizeStep;
  m.attr("max_query_tiles") = kMaxQueryTiles;
  m.attr("block_rows") = kBlockRows;
  m.attr("max_heads") = kMaxHeads;
  m.attr("max_sequence") = kMaxSequence;
  m.attr("unlimited") = kUnlimited;
  const auto plan = [](int64_t batch, int queries, int keys, int heads, int key_heads,
                       int position_heads, int head_size, const std::vector<int64_t>& reach,
                       std::optional<int64_t> most_slab_tiles) {
    const BackwardPlan plan =
        plan_backward({batch, queries, keys, heads, key_heads, position_heads, head_size},
                      Reach::from(reach, keys - queries).value(), most_slab_tiles);
    nb::dict fields;
    fields["first_distance"] = plan.distances.begin;
    fields["distances"] = plan.distances.size();
    fields["copies"] = plan.copies;
    fields["columns"] = plan.columns;
    fields["slab_tiles"] = plan.slab_tiles;
    fields["tile_bytes"] = plan.tile_bytes;
    fields["carried_bytes"] = plan.carried_bytes;
    return fields;
  };
  m.def("plan_backward", plan, "batch"_a, "queries"_a, "keys"_a, "heads"_a, "key_heads"_a,
        "position_heads"_a, "head_size"_a, "reach"_a, "most_slab_tiles"_a.none());
}

}  // namespace
}  // namespace gpuops

NB_MODULE(_native, m) {
  gpuops::define_handlers(m);
  gpuops::define_device(m);
  gpuops::define_codes_and_limits(m);
  gpuops::define_scatter(m.def_submodule("scatter"));
  gpuops::define_compact(m.def_submodule("compact"));
  gpuops::define_attention(m.def_submodule("attention"));
}
#else
NB_MODULE(_native, m) {
  m.attr("architectures") = "";
  m.attr("handlers") = nb::dict();
}
#endif

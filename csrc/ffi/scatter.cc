#include "kernels/scatter/scatter.h"

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

// Whether the arrays agree on each axis of the terms, and so every stride stays inside them.
bool shapes_agree(const Scatter& s) {
  const Shape sources = s.weighted ? s.weighted->sources.shape : Shape{};
  const Shape weights = s.weighted ? s.weighted->weights.shape : Shape{};
  const int rank = s.out.shape.rank();
  if (s.axis < 0 || std::max({s.axis + 1, s.updates.shape.rank(), s.indices.shape.rank(),
                              sources.rank(), weights.rank()}) > rank) {
    return false;
  }
  for (int axis = 0; axis < rank; ++axis) {
    const bool is_indexed = axis == s.axis;
    if (broadcast_size({is_indexed ? 1 : s.out.shape[axis],
                        is_indexed && s.weighted ? 1 : s.updates.shape[axis], s.indices.shape[axis],
                        sources[axis], weights[axis]}) < 0) {
      return false;
    }
  }
  return true;
}

ffi::Error run(std::string_view name, const Scatter& scatter, const Results& more,
               cudaStream_t stream) {
  const DType dtype = scatter.out.dtype;
  const bool adds_to_narrower = scatter.operand && dtype.is_float() && dtype.bytes == 2 &&
                                scatter.updates.dtype == DType{Kind::kFloat, 4};
  if (!addressable({scatter.updates, scatter.indices, scatter.out}) ||
      (scatter.updates.dtype != dtype && !adds_to_narrower) || dtype.kind == Kind::kOpaque ||
      dtype.kind == Kind::kBool || !scatter.indices.dtype.is_integer() || !shapes_agree(scatter) ||
      (scatter.weighted && scatter.method == ScatterMethod::kPartition) ||
      scatter.method < ScatterMethod::kTable ||
      scatter.method > ScatterMethod::kPresortedComplete) {
    return malformed_call(name);
  }
  if (scatter.out.bytes() == 0) return ffi::Error::Success();
  if (!is_valid_mode(int64_t(scatter.mode), scatter.out.shape[scatter.axis]))
    return malformed_call(name);
  return to_error(name, scatter_add(scatter, scratch_in(more), stream));
}

// The operands are the updates, the indices, and perhaps what the sums are added to.
ffi::Error handle_scatter(cudaStream_t stream, Operands operands, Result result, Results more,
                          int64_t axis, int64_t mode, int64_t method) {
  const Array out = to_array(*result), start = operand(operands, 2);
  if (operands.size() > 2 && start.bytes() != out.bytes()) return malformed_call("scatter_add");
  const Scatter scatter{operand(operands, 0), operand(operands, 1), out,
                        std::nullopt,         start.data,           int(axis),
                        Mode(mode),           ScatterMethod(method)};
  return run("scatter_add", scatter, more, stream);
}

ffi::Error handle_weighted(cudaStream_t stream, Operands operands, Result result, Results more,
                           bool sources_count_back, bool targets_count_back, int64_t method,
                           PatternAttribute fill) {
  const auto [rows, weights, sources, targets] = last_operands<4>(operands);
  const WeightedRows weighted{sources, sources_count_back, weights, to_pattern(fill)};
  const Mode mode = targets_count_back ? Mode::kFill : Mode::kDrop;
  const Scatter scatter{rows, targets, to_array(*result),    weighted, nullptr,
                        1,    mode,    ScatterMethod(method)};
  const DType dtype = scatter.out.dtype;
  if (!addressable({weighted.sources, weighted.weights}) ||
      weighted.sources.dtype.kind != Kind::kSigned || dtype.kind == Kind::kComplex ||
      weighted.weights.dtype.bytes != greater(dtype.bytes, 4) ||
      scatter.updates.shape[0] != scatter.out.shape[0]) {
    return malformed_call("embedding_bag");
  }
  return run("embedding_bag", scatter, more, stream);
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(
    ScatterAdd, handle_scatter,
    bind_call().RemainingRets().Attr<int64_t>("axis").Attr<int64_t>("mode").Attr<int64_t>("method"),
    {kCapturable});

XLA_FFI_DEFINE_HANDLER_SYMBOL(WeightedRowSums, handle_weighted,
                              bind_call()
                                  .RemainingRets()
                                  .Attr<bool>("sources_count_back")
                                  .Attr<bool>("targets_count_back")
                                  .Attr<int64_t>("method")
                                  .Attr<PatternAttribute>("fill"),
                              {kCapturable});

}  // namespace gpuops

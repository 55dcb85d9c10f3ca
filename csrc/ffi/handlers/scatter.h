#pragma once

#include <atomic>

#include "ffi/call.h"
#include "kernels/scatter/geometry.h"
#include "kernels/scatter/group.h"
#include "kernels/scatter/scatter.h"

namespace gpuops::scatter {

// For tests, which assert the strategy that ran.
inline std::array<std::atomic<int64_t>, kStrategies> strategy_counts;

// The attribute has the name that exported programs store. Those may also hold 0 or 1 in it, which
// asked for a strategy that takes any order.
inline Order order_of(Call& call) { return max(call.code("method", Order::kGrouped), Order::kAny); }

// Checks that `lists` and the updates agree on each axis of the terms, so that every stride stays
// inside its array.
inline void check_terms(Call& call, const Scatter& scatter, const Buffer& updates,
                        std::initializer_list<Buffer> lists) {
  const Shape out = scatter.out.shape;
  call.check(updates.shape.rank() <= out.rank(), updates, "has too many axes");
  for (const Buffer& list : lists)
    call.check(list.shape.rank() <= out.rank(), list, "has too many axes");
  for (int axis = 0; axis < out.rank(); ++axis) {
    const bool is_indexed = axis == scatter.axis;
    int64_t size = is_indexed ? 1 : out[axis];
    const auto include = [&](const Buffer& buffer) {
      size = broadcast_size({size, buffer.shape[axis]});
      call.check(size >= 0, buffer, "does not broadcast with the other buffers");
    };
    if (!(is_indexed && scatter.weighted)) include(updates);
    for (const Buffer& list : lists) include(list);
  }
}

inline ffi::Error plan_and_launch(Call& call, const Scatter& scatter) {
  const Scratch scratch = call.scratch(1);
  // Tests leave out some strategies, to reach the others with small problems.
  const Strategies allowed = call.attribute_or<int64_t>("strategies", -1);
  if (call.has_failed()) return call.failure();
  const Problem problem(scatter);
  std::optional<Strategy> strategy;
  if (problem.terms() > 0) {
    const std::optional<Plan> chosen = plan(problem, allowed, scratch.bytes_left());
    call.check_scratch(chosen.has_value());
    if (chosen) strategy = chosen->strategy;
    if (chosen && call.purpose() != Purpose::kLoadKernels) ++strategy_counts[*strategy];
  }
  return call.launch(
      [&](cudaStream_t stream) { return launch_scatter(problem, strategy, scratch, stream); });
}

// The operands are the updates, the indices, their permutation if they are grouped, and perhaps the
// array that the updates are combined with. Python puts no extra operand in front of these.
inline ffi::Error handle(Call& call, Out<"out"> out) {
  const Order order = order_of(call);
  const int lists = order == Order::kGrouped ? 3 : 2, count = max(call.operand_count(), lists);
  const Buffer updates = call.operand(-count, "updates"),
               indices = call.operand(1 - count, "indices");
  const int64_t axis = call.attribute<int64_t>("axis");
  call.check_attribute(0 <= axis && axis < out.shape.rank(), "axis", "is out of range");
  if (call.has_failed()) return call.failure();
  Scatter scatter{.updates = updates,
                  .indices = indices,
                  .out = out,
                  .axis = int(axis),
                  .mode = call.code("mode", Mode::kDrop),
                  .order = order};
  if (call.has_attribute("reduction")) scatter.reduction = call.code("reduction", Reduction::kLast);
  if (order == Order::kGrouped) {
    const Buffer permutation = call.operand(2 - count, "permutation");
    call.check_dtype(indices, kInt32);
    call.check_dtype(permutation, kInt32);
    call.check(permutation.bytes() == indices.bytes(), permutation,
               "must be as large as the indices");
    scatter.permutation = permutation.data;
  }
  if (count > lists) {
    const Buffer operand = call.operand(-1, "operand");
    call.check(operand.bytes() == out.bytes(), operand, "must be as large as the result");
    scatter.operand = operand.data;
  }

  const Kind kind = out.dtype.kind;
  const bool is_sum = scatter.reduction == Reduction::kSum;
  const bool can_reduce =
      scatter.reduction == Reduction::kLast ||
      (kind != Kind::kOpaque && kind != (is_sum ? Kind::kBool : Kind::kComplex));
  call.check(can_reduce, out, "has a dtype that this reduction does not take");
  const bool adds_f32_to_half = is_sum && count > lists && out.dtype.is_float() &&
                                out.dtype.bytes == 2 && updates.dtype == DType{Kind::kFloat, 4};
  if (!adds_f32_to_half) call.check_dtype(updates, out.dtype);
  call.check_integers(indices);
  check_terms(call, scatter, updates, {indices});
  return plan_and_launch(call, scatter);
}

inline ffi::Error handle_weighted(Call& call, In<"matrix"> matrix, In<"weights"> weights,
                                  In<"sources"> sources, In<"targets"> targets, Out<"out"> out) {
  const Scatter scatter{
      .updates = matrix,
      .indices = targets,
      .out = out,
      .weighted = WeightedRows{sources, call.attribute<bool>("sources_count_back"), weights,
                               call.pattern("fill")},
      .axis = 1,
      .mode = call.attribute<bool>("targets_count_back") ? Mode::kFill : Mode::kDrop,
      .order = order_of(call)};
  call.check_attribute(scatter.order <= Order::kAllZero, "method", "has an unknown value");
  call.check(out.shape.rank() >= 2, out, "must have rows");
  call.check(out.dtype.is_float() || out.dtype.is_integer(), out, "must hold real numbers");
  call.check_dtype(matrix, out.dtype);
  call.check(matrix.shape[0] == out.shape[0], matrix, "must be as wide as the result");
  call.check(weights.dtype.bytes == max(out.dtype.bytes, 4), weights, "has the wrong dtype");
  call.check(sources.dtype.kind == Kind::kSigned, sources, "must hold signed integers");
  call.check_integers(targets);
  check_terms(call, scatter, matrix, {targets, sources, weights});
  return plan_and_launch(call, scatter);
}

inline ffi::Error handle_grouping(Call& call, In<"ids"> ids, Out<"sorted"> sorted,
                                  Out<"order"> order) {
  const int64_t size = call.attribute<int64_t>("size");
  const Mode mode = call.code("mode", Mode::kDrop);
  const Scratch scratch = call.scratch(2);
  const int64_t length = ids.shape[0], rows = ids.shape.leading(1).count();
  call.check_integers(ids);
  call.check(fits_32_bits(ids.shape.count()), ids, "has too many elements");
  call.check(rows == 1 || (ids.dtype.bytes == 4 && mode == Mode::kDrop), ids,
             "must be one row in this dtype and mode");
  call.check_attribute(0 <= size && size <= int64_t{1} << 32 && has_positions_for(mode, size),
                       "size", "is out of range");
  for (const Buffer& result : {Buffer(sorted), Buffer(order)}) {
    call.check(result.dtype.bytes == 4, result, "has the wrong dtype");
    call.check(result.shape.count() == ids.shape.count(), result, "must be as long as the ids");
  }
  if (call.has_failed()) return call.failure();
  call.check_scratch(grouping_bytes(rows, length, size) <= scratch.bytes_left());
  return call.launch([&](cudaStream_t stream) {
    return group_ids(ids, size, mode, sorted, order, scratch, stream);
  });
}

}  // namespace gpuops::scatter

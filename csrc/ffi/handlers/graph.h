#pragma once

#include <array>

#include "core/layout.h"
#include "ffi/call.h"
#include "kernels/graph/dots.h"

namespace gpuops::graph {

// The operands that a call may have, in order. Its attribute "operands" has a bit for each that it
// has. Exported programs store those bits, so new names go at the end.
inline constexpr std::array<std::string_view, 10> kOperandNames = {
    "receivers",    "senders", "order",           "features",          "weights",
    "at_receivers", "second",  "ties_at_senders", "ties_at_receivers", "tie_weights"};

class Operands {
 public:
  explicit Operands(Call& call) : call_(call) {
    const uint64_t present = call.attribute<int64_t>("operands");
    int from_end = -std::popcount(present);
    for (size_t i = 0; i < buffers_.size(); ++i) {
      if (present >> i & 1) buffers_[i] = call.operand(from_end++, kOperandNames[i]);
    }
    call.check_attribute(from_end == 0, "operands", "has an unknown value");
  }

  const std::optional<Buffer>& optional(std::string_view name) const {
    return buffers_.at(std::ranges::find(kOperandNames, name) - kOperandNames.begin());
  }

  Buffer required(std::string_view name) const {
    const Buffer buffer = optional(name).value_or(Buffer{{}, name});
    call_.check(optional(name).has_value(), buffer, "is missing");
    return buffer;
  }

  // The operand, if there is one, must have this dtype and the shape of `model`.
  std::optional<Array> like(std::string_view name, const Array& model, DType dtype) const {
    const std::optional<Buffer>& buffer = optional(name);
    if (!buffer) return {};
    call_.check_dtype(*buffer, dtype);
    call_.check(
        buffer->shape.broadcasts_to(model.shape) && model.shape.broadcasts_to(buffer->shape),
        *buffer, "has the wrong shape");
    return *buffer;
  }

  std::optional<Ties> ties(const Array& at_senders, const Array& at_receivers,
                           const std::optional<Array>& weights) const {
    if (!optional("ties_at_senders")) return {};
    required("ties_at_receivers");
    return Ties{*like("ties_at_senders", at_senders, at_senders.dtype),
                like("ties_at_receivers", at_receivers, at_senders.dtype).value_or(at_receivers),
                weights ? like("tie_weights", *weights, weights->dtype) : std::nullopt,
                call_.attribute<bool>("has_extremum_at_senders")};
  }

 private:
  Call& call_;
  std::array<std::optional<Buffer>, kOperandNames.size()> buffers_;
};

inline DType widened(DType dtype) { return {Kind::kFloat, max(dtype.bytes, 4)}; }

// Checks that an array has this many rows and columns, and examples that broadcast to those of
// `out`.
inline void check_rows(Call& call, const Buffer& buffer, int64_t rows, int64_t width, Shape out) {
  const Shape shape = buffer.shape;
  call.check(shape[kRowAxis] == rows && shape.stride(kRowAxis) == width, buffer,
             "has the wrong shape");
  call.check(shape.leading(kRowAxis + 1).broadcasts_to(out.leading(kRowAxis + 1)), buffer,
             "does not broadcast to the result");
  call.check(fits_32_bits(shape.leading(kRowAxis).count()), buffer, "has too many rows");
}

inline Edges checked_edges(Call& call, const Operands& operands, const Buffer& features,
                           const Buffer& out) {
  const Buffer receivers = operands.required("receivers");
  const std::optional<Buffer>& senders = operands.optional("senders");
  const int64_t edges = receivers.shape[kRowAxis];
  for (const Buffer& ids : {receivers, senders.value_or(receivers)}) {
    call.check_dtype(ids, kInt32);
    check_rows(call, ids, edges, 1, out.shape);
  }
  call.check(features.dtype.is_float(), features, "must hold floats");
  check_rows(call, features, senders ? features.shape[kRowAxis] : edges, out.shape.stride(kRowAxis),
             out.shape);
  call.check(fits_32_bits(edges * out.shape.leading(kRowAxis + 1).count()), receivers,
             "has too many rows");
  const auto examples = out.shape.leading(kRowAxis + 1).sizes;
  call.check(std::ranges::count_if(examples, [](int64_t size) { return size > 1; }) <= kMaxRank,
             out, "has too many axes");
  return {.receivers = receivers, .senders = senders, .features = features};
}

inline ffi::Error handle_aggregate(Call& call, Out<"values"> values) {
  const Operands operands(call);
  const Buffer features = operands.required("features");
  Aggregation problem{.edges = checked_edges(call, operands, features, values),
                      .weights = operands.optional("weights"),
                      .combiner = call.code("combiner", Combiner::kSoftmax),
                      .values = values};
  const Array& receivers = problem.edges.receivers;
  const int64_t width = values.shape.stride(kRowAxis);
  const bool is_softmax = problem.combiner == Combiner::kSoftmax;
  check_rows(call, values, values.shape[kRowAxis], width, values.shape);
  if (values.dtype != features.dtype) call.check_dtype(values, widened(features.dtype));
  problem.order = operands.like("order", receivers, kInt32);
  if (const std::optional<Buffer>& weights = operands.optional("weights")) {
    const int64_t per_edge = weights->shape.stride(kRowAxis);
    call.check(per_edge > 0 && width % per_edge == 0 && !is_softmax, *weights,
               "does not suit the result");
    check_rows(call, *weights, receivers.shape[kRowAxis], per_edge, values.shape);
    call.check_dtype(*weights, per_edge == 1 ? widened(features.dtype) : features.dtype);
  }
  problem.fills_empty_rows = call.attribute<bool>("fills_empty_rows");
  const bool has_counts = call.attribute<bool>("has_counts");
  if (has_counts) {
    const Buffer counts = call.result(1, "counts");
    call.check_dtype(counts, is_softmax ? widened(features.dtype) : kInt32);
    call.check(counts.shape.count() == values.shape.count(), counts,
               "must be as long as the values");
    problem.counts = Array{counts.data, counts.dtype, values.shape};
  }
  problem.edges.ties = operands.ties(features, values, problem.weights);
  if (problem.edges.ties) {
    call.check_attribute(problem.combiner == Combiner::kSum && !has_counts, "combiner",
                         "takes no ties");
    if (problem.weights) operands.required("tie_weights");
  }
  const Scratch scratch = call.scratch(1 + has_counts);
  return call.launch([&](cudaStream_t stream) { return aggregate(problem, scratch, stream); });
}

inline ffi::Error handle_map(Call& call, Out<"out"> out) {
  const Operands operands(call);
  const Map map = call.code("map", Map::kSoftmaxTangent);
  const Buffer at_receivers = operands.required("at_receivers");
  if (map != Map::kProduct) operands.required("second");
  // Without features, the result stands in for their shape.
  const bool has_features = map != Map::kProduct || operands.optional("senders");
  const Buffer features = has_features ? operands.required("features") : out;
  EdgeMap problem{.edges = checked_edges(call, operands, features, out),
                  .map = map,
                  .at_receivers = at_receivers,
                  .out = out};
  const int64_t width = out.shape.stride(kRowAxis);
  const DType wide = widened(out.dtype);
  check_rows(call, out, problem.edges.receivers.shape[kRowAxis], width, out.shape);
  check_rows(call, at_receivers, at_receivers.shape[kRowAxis], width, out.shape);
  call.check_dtype(features, out.dtype);
  call.check_dtype(at_receivers, map == Map::kSoftmaxTangent ? wide : out.dtype);
  if (map == Map::kProduct) {
    problem.edges.ties = operands.ties(features, at_receivers, out);
    if (problem.edges.ties && has_features) operands.required("tie_weights");
  } else {
    operands.like("features", out, out.dtype);
    problem.second = map == Map::kSoftmax ? operands.like("second", at_receivers, wide)
                                          : operands.like("second", out, out.dtype);
  }
  return call.launch([&](cudaStream_t stream) { return map_edges(problem, stream); });
}

inline ffi::Error check_and_launch(Call& call, const Dots& problem, const Buffer& a,
                                   const Buffer& b, std::initializer_list<Buffer> lists,
                                   const Buffer& out) {
  const int axis = problem.row_axis;
  call.check(a.dtype.is_float(), a, "must hold floats");
  call.check_dtype(b, a.dtype);
  call.check(b.shape[0] == a.shape[0], b, "must be as wide as `a`");
  for (const Buffer& table : {a, b}) {
    call.check(table.shape.leading(axis + 1).broadcasts_to(out.shape.leading(axis + 1)) &&
                   (axis == 1 || table.shape[1] == out.shape[1]),
               table, "does not broadcast to the result");
  }
  for (const Buffer& rows : lists) {
    call.check(rows.dtype.kind == Kind::kSigned, rows, "must hold signed integers");
    call.check_broadcasts(rows, out.shape);
    call.check(rows.shape.stride(axis) == 1, rows, "must have one id in each row");
  }
  call.check(out.shape[0] == 1, out, "must have one channel");
  call.check_dtype(out, widened(a.dtype));
  return call.launch([&](cudaStream_t stream) { return row_dots(problem, stream); });
}

inline ffi::Error handle_edge_dots(Call& call, Out<"out"> out) {
  const Operands operands(call);
  const Buffer a = operands.required("features"), b = operands.required("at_receivers"),
               senders = operands.required("senders"), receivers = operands.required("receivers");
  const Dots problem{a,   b,        senders,      receivers,
                     out, kRowAxis, std::nullopt, operands.ties(a, b, out)};
  if (problem.ties) operands.required("tie_weights");
  return check_and_launch(call, problem, a, b, {senders, receivers}, out);
}

// The form that bags need: one head, and a value for rows past the end of their table.
inline ffi::Error handle_row_dots(Call& call, In<"a"> a, In<"b"> b, In<"a_rows"> a_rows,
                                  In<"b_rows"> b_rows, Out<"out"> out) {
  const Dots problem{a, b, a_rows, b_rows, out, 1, call.pattern("fill")};
  return check_and_launch(call, problem, a, b, {a_rows, b_rows}, out);
}

}  // namespace gpuops::graph

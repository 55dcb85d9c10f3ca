#include "kernels/attention/attention.h"

#include <algorithm>

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

constexpr std::string_view kName = "relative_attention";
constexpr DType kInt32{Kind::kSigned, 4}, kFloat32{Kind::kFloat, 4}, kBFloat16{Kind::kBFloat, 2};
constexpr int kProblemOperands = 8;

// left, right, chunk, before and after, as in Reach.
using ReachAttribute = ffi::Span<const int64_t>;

// Checks arrays against the attention's result: their last three axes, and their batch axes.
struct Checker {
  Shape whole;

  bool reads(const Array& x, DType dtype, int64_t rows, int64_t heads, int64_t size) const {
    return addressable({x}) && x.dtype == dtype && x.shape[2] == rows && x.shape[1] == heads &&
           x.shape[0] == size && rows <= kMaxSequence &&
           x.shape.leading(3).broadcasts_to(whole.leading(3));
  }

  bool writes(const Array& x, DType dtype, int64_t rows, int64_t heads, int64_t size) const {
    return reads(x, dtype, rows, heads, size) &&
           x.shape.leading(3).count() == whole.leading(3).count();
  }

  bool divides_heads(const Array& x) const { return x.shape[1] > 0 && whole[1] % x.shape[1] == 0; }
};

std::optional<Attention> to_problem(std::span<const Array> operands, const Array& result,
                                    ReachAttribute reach, float scale, float dropout_rate,
                                    int64_t path) {
  const auto in_reach = [](int64_t keys) { return 0 <= keys && keys <= kUnlimited; };
  if (reach.size() != 5 || !std::ranges::all_of(reach, in_reach) || reach[2] == 0) return {};
  Attention p{operands[0], operands[1], operands[2], operands[3],
              operands[4], operands[5], operands[6], operands[7]};
  const Checker check{result.shape};
  const DType dtype = result.dtype;
  const int64_t queries = result.shape[2], keys = p.key.shape[2], heads = result.shape[1],
                size = result.shape[0];
  const bool is_valid =
      dtype.is_float() && dtype.bytes == 2 && heads <= kMaxHeads && size <= kMaxHeadSize &&
      size % kHeadSizeStep == 0 && scale > 0 && 0 <= dropout_rate && dropout_rate < 1 &&
      addressable({result}) && check.divides_heads(p.key) && check.divides_heads(p.positions) &&
      check.reads(p.query, dtype, queries, heads, size) &&
      check.reads(p.key, dtype, keys, p.key.shape[1], size) &&
      check.reads(p.value, dtype, keys, p.key.shape[1], size) &&
      check.reads(p.positions, dtype, p.positions.shape[2], p.positions.shape[1], size) &&
      check.reads(p.content_bias, dtype, 1, heads, size) &&
      check.reads(p.position_bias, dtype, 1, heads, size) &&
      check.reads(p.offset, kInt32, 1, 1, 1) &&
      check.reads(p.sequences, kInt32, 1, 1, sizeof(Sequence) / sizeof(int32_t));
  if (!is_valid) return {};
  p.reach = {int(keys - queries),         int(reach[0]), int(reach[1]),
             Divisor<uint32_t>(reach[2]), int(reach[3]), int(reach[4])};
  p.scale = scale;
  p.dropout_rate = dropout_rate;
  p.path = Path(path);
  return p;
}

bool are_residuals(const Attended& saved) {
  const Checker check{saved.out.shape};
  const Shape shape = saved.out.shape;
  return check.writes(saved.rounding, kBFloat16, shape[2], shape[1], shape[0]) &&
         check.writes(saved.softmax, kFloat32, shape[2], shape[1], 2);
}

// With two more results, it saves what the backward pass needs.
ffi::Error handle_forward(cudaStream_t stream, Operands operands, Result out, Results more,
                          ReachAttribute reach, float scale, float dropout_rate, int64_t path) {
  const auto [rounding, softmax] = first_results<2>(more);
  const Attended result{to_array(*out), rounding, softmax};
  const auto problem = to_problem(last_operands<kProblemOperands>(operands), result.out, reach,
                                  scale, dropout_rate, path);
  if (!problem || (!more.empty() && !are_residuals(result))) return malformed_call(kName);
  if (result.out.bytes() == 0) return ffi::Error::Success();
  return to_error(kName, attend(*problem, result, stream));
}

ffi::Error handle_backward(cudaStream_t stream, Operands operands, Result first, Results more,
                           ReachAttribute reach, float scale, float dropout_rate, int64_t path,
                           int64_t first_distance, int64_t columns) {
  const auto inputs = last_operands<kProblemOperands + 4>(operands);
  const Attended saved{inputs[kProblemOperands], inputs[kProblemOperands + 1],
                       inputs[kProblemOperands + 2]};
  const Array cotangent = inputs.back(), query = to_array(*first);
  const auto [key, value, distances, content_bias, position_bias, scratch] = first_results<6>(more);
  const auto problem = to_problem(inputs, query, reach, scale, dropout_rate, path);
  if (!problem) return malformed_call(kName);

  const Checker check{query.shape};
  const int64_t queries = query.shape[2], heads = query.shape[1], size = query.shape[0];
  const int64_t strips = ceil_div(queries, kStripRows), groups = distances.shape.leading(4).count();
  const Shape keys = problem->key.shape;
  const bool is_valid =
      check.reads(saved.out, query.dtype, queries, heads, size) && are_residuals(saved) &&
      check.reads(cotangent, query.dtype, queries, heads, size) &&
      check.writes(key, query.dtype, keys[2], keys[1], size) &&
      check.writes(value, query.dtype, keys[2], keys[1], size) &&
      check.writes(content_bias, kFloat32, strips, heads, size) &&
      check.writes(position_bias, kFloat32, strips, heads, size) &&
      addressable({distances, scratch}) && distances.dtype == kFloat32 && distances.bytes() > 0 &&
      distances.shape[0] == size && distances.shape[1] == problem->positions.shape[1] &&
      distances.shape[2] <= kUnlimited + 8 && query.bytes() > 0 &&
      query.shape.leading(3).count() % groups == 0 && std::abs(first_distance) <= kMaxSequence &&
      first_distance % 8 == 0 && columns > 0 && columns <= kMaxSequence && columns % 64 == 0;
  if (!is_valid) return malformed_call(kName);
  const AttentionGradients gradients{
      query, key, value, distances, int(first_distance), content_bias, position_bias};
  return to_error(kName, attention_gradients(*problem, saved, cotangent, gradients, columns,
                                             Scratch(scratch), stream));
}

auto bind_attention() {
  return bind_call()
      .RemainingRets()
      .Attr<ReachAttribute>("reach")
      .Attr<float>("scale")
      .Attr<float>("dropout_rate")
      .Attr<int64_t>("path");
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(RelativeAttention, handle_forward, bind_attention(), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(
    RelativeAttentionGradients, handle_backward,
    bind_attention().Attr<int64_t>("first_distance").Attr<int64_t>("columns"), {kCapturable});

}  // namespace gpuops

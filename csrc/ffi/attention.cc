#include "kernels/attention/attention.h"

#include <algorithm>

#include "ffi/handlers.h"
#include "ffi/support.h"

namespace gpuops {
namespace {

constexpr std::string_view kName = "relative_attention";
constexpr DType kInt32{Kind::kSigned, 4}, kFloat32{Kind::kFloat, 4}, kBFloat16{Kind::kBFloat, 2};

// The "path" attribute chooses among these: the GPU as it is, "cuda_portable" and "cuda_smallest".
constexpr DeviceLimits kPathLimits[] = {{}, kLikeA100, kLikeRtx};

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

// The problem's operands come just before the last `others`. Programs that were exported with the
// scale as an attribute have no operand for it.
std::optional<Attention> to_problem(const Operands& operands, int others, const Array& result,
                                    const Attributes& attributes) {
  const auto reach = attributes.get_or("reach", ReachAttribute{});
  const auto in_reach = [](int64_t keys) { return 0 <= keys && keys <= kUnlimited; };
  if (reach.size() != 5 || !std::ranges::all_of(reach, in_reach) || reach[2] == 0) return {};
  const uint64_t path = attributes.get_or<int64_t>("path", 0);
  if (path >= std::size(kPathLimits)) return {};
  const bool has_scales = !attributes.contains("scale");
  int64_t position = int64_t(operands.size()) - others - has_scales - 8;
  const auto next = [&] { return operand(operands, position++); };
  Attention p{.query = next(),
              .key = next(),
              .value = next(),
              .positions = next(),
              .content_bias = next(),
              .position_bias = next(),
              .offset = next(),
              .sequences = next(),
              .scales = has_scales ? next() : Array{},
              .fixed_scale = attributes.get_or("scale", 1.f),
              .dropout_rate = attributes.get_or("dropout_rate", -1.f),
              .device = device_limits().at_most(kPathLimits[path])};
  const Checker check{result.shape};
  const DType dtype = result.dtype;
  const int64_t queries = result.shape[2], keys = p.key.shape[2], heads = result.shape[1],
                size = result.shape[0];
  const bool is_valid =
      dtype.is_float() && dtype.bytes == 2 && heads <= kMaxHeads && size <= kMaxHeadSize &&
      size % kHeadSizeStep == 0 && p.fixed_scale > 0 && 0 <= p.dropout_rate && p.dropout_rate < 1 &&
      addressable({result}) && check.divides_heads(p.key) && check.divides_heads(p.positions) &&
      check.reads(p.query, dtype, queries, heads, size) &&
      check.reads(p.key, dtype, keys, p.key.shape[1], size) &&
      check.reads(p.value, dtype, keys, p.key.shape[1], size) &&
      check.reads(p.positions, dtype, p.positions.shape[2], p.positions.shape[1], size) &&
      check.reads(p.content_bias, dtype, 1, heads, size) &&
      check.reads(p.position_bias, dtype, 1, heads, size) &&
      check.reads(p.offset, kInt32, 1, 1, 1) &&
      check.reads(p.sequences, kInt32, 1, 1, sizeof(Sequence) / sizeof(int32_t)) &&
      (!has_scales || check.reads(p.scales, kFloat32, 1, 1, 1));
  if (!is_valid) return {};
  p.reach = {int(keys - queries),         int(reach[0]), int(reach[1]),
             Divisor<uint32_t>(reach[2]), int(reach[3]), int(reach[4])};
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
                          Attributes attributes) {
  const auto [rounding, softmax] = first_results<2>(more);
  const Attended result{to_array(*out), rounding, softmax};
  const auto problem = to_problem(operands, 0, result.out, attributes);
  if (!problem || (!more.empty() && !are_residuals(result))) return malformed_call(kName);
  if (result.out.bytes() == 0) return ffi::Error::Success();
  return to_error(kName, attend(*problem, result, stream));
}

ffi::Error handle_backward(cudaStream_t stream, Operands operands, Result first, Results more,
                           Attributes attributes) {
  const auto [out, rounding, softmax, cotangent] = last_operands<4>(operands);
  const Attended saved{out, rounding, softmax};
  const int64_t first_distance = attributes.get_or<int64_t>("first_distance", 0);
  const int64_t columns = attributes.get_or<int64_t>("columns", 0);
  const Array query = to_array(*first);
  const auto [key, value, distances, content_bias, position_bias, scratch] = first_results<6>(more);
  const auto problem = to_problem(operands, 4, query, attributes);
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

auto bind_attention() { return bind_call().RemainingRets().Attrs(); }

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(RelativeAttention, handle_forward, bind_attention(), {kCapturable});
XLA_FFI_DEFINE_HANDLER_SYMBOL(RelativeAttentionGradients, handle_backward, bind_attention(),
                              {kCapturable});

}  // namespace gpuops

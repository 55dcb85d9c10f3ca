#pragma once

#include "ffi/call.h"
#include "kernels/attention/attention.h"

namespace gpuops::attention {

inline constexpr DType kInt32{Kind::kSigned, 4}, kFloat32{Kind::kFloat, 4},
    kBFloat16{Kind::kBFloat, 2};

// The dtype and the last three axes that a buffer must have.
struct Form {
  DType dtype;
  int64_t rows, heads, size;
};

// Reads and checks the problem, which both passes have in common.
class ProblemReader {
 public:
  // `like` is a result that is shaped like the queries. The call's operands are the tensors before
  // `end`. A program that was exported with its scale as an attribute has no operand for that.
  ProblemReader(Call& call, const Buffer& like, int end)
      : call_(call), has_fixed_scale_(call.has_attribute("scale")) {
    problem.shape = like.shape;
    int position = has_fixed_scale_ - end;
    for (int i = 0; i < end; ++i) {
      if (i != kScale || !has_fixed_scale_)
        add(Tensor(i), call.operand(position++, kTensorNames[i]));
    }
    read_attributes();

    const int64_t heads = like.shape[1], size = like.shape[0];
    call.check(like.dtype.is_float() && like.dtype.bytes == 2, like, "must be f16 or bf16");
    call.check(heads <= kMaxHeads, like, "has too many heads");
    call.check(size <= kMaxHeadSize && size % kHeadSizeStep == 0, like,
               "has an unsupported head size");
    call.check_dtype(buffers_[kQuery], like.dtype);
    for (const Tensor grouped : {kKey, kPositions}) {
      const int64_t own = buffers_[grouped].shape[1];
      call.check(own > 0 && heads % own == 0, buffers_[grouped],
                 "must have heads that divide the queries'");
    }
    for (int i = 0; i < end; ++i) {
      if (i != kScale || !has_fixed_scale_) check_form(buffers_[i], form_of(Tensor(i)));
    }
  }

  void add(Tensor tensor, const Buffer& buffer) {
    problem.tensors[tensor] = buffers_[tensor] = buffer;
  }

  Form form_of(Tensor tensor) const {
    const DType dtype = buffers_[kQuery].dtype;
    const int64_t queries = problem.shape[2], heads = problem.shape[1], size = problem.shape[0];
    const auto like = [&](Tensor other) {
      return Form{dtype, buffers_[other].shape[2], buffers_[other].shape[1], size};
    };
    switch (tensor) {
      case kKey:
      case kValue:
        return like(kKey);
      case kPositions:
        return like(kPositions);
      case kContentBias:
      case kPositionBias:
        return {dtype, 1, heads, size};
      case kOffset:
        return {kInt32, 1, 1, 1};
      case kSequences:
        return {kInt32, 1, 1, sizeof(Sequence) / sizeof(int32_t)};
      case kScale:
        return {kFloat32, 1, 1, 1};
      case kRounding:
        return {kBFloat16, queries, heads, size};
      case kSoftmax:
        return {kFloat32, queries, heads, 2};
      default:
        return {dtype, queries, heads, size};
    }
  }

  void check_form(const Buffer& buffer, const Form& form) const {
    const Shape shape = buffer.shape;
    call_.check_dtype(buffer, form.dtype);
    call_.check(shape[2] == form.rows && shape[1] == form.heads && shape[0] == form.size, buffer,
                "has the wrong rows, heads or head size");
    call_.check(shape[2] <= kMaxSequence, buffer, "has too many rows");
    call_.check(shape.leading(3).broadcasts_to(problem.shape.leading(3)), buffer,
                "does not broadcast to the result");
  }

  // A result has its own part for every batch element.
  void check_result(const Buffer& buffer, const Form& form) const {
    check_form(buffer, form);
    call_.check(buffer.shape.leading(3).count() == problem.shape.leading(3).count(), buffer,
                "must have the whole batch");
  }

  Problem problem{};

 private:
  void read_attributes() {
    problem.fixed_scale = call_.attribute_or("scale", 1.f);
    call_.check_attribute(problem.fixed_scale > 0, "scale", "must be positive");
    problem.dropout_rate = call_.attribute<float>("dropout_rate");
    call_.check_attribute(0 <= problem.dropout_rate && problem.dropout_rate < 1, "dropout_rate",
                          "must be in [0, 1)");
    const Path path = call_.code("path", Path::kSmallest);
    problem.device = device_limits().at_most(path == Path::kBest       ? DeviceLimits{}
                                             : path == Path::kPortable ? kLikeA100
                                                                       : kLikeRtx);
    const auto given = call_.attribute<IntegersAttribute>("reach");
    const auto reach =
        Reach::from({given.begin(), given.size()}, buffers_[kKey].shape[2] - problem.shape[2]);
    call_.check_attribute(reach.has_value(), "reach", "is out of range");
    if (reach) problem.reach = *reach;
  }

  Call& call_;
  const bool has_fixed_scale_;
  std::array<Buffer, kTensors> buffers_{};
};

// With two more results, it saves what the backward pass needs.
inline ffi::Error handle_forward(Call& call, Out<"out"> out) {
  ProblemReader reader(call, out, kOut);
  const int end = call.result_count() > 1 ? kCotangent : kRounding;
  for (int i = kOut; i < end; ++i) {
    const Buffer result = call.result(i - kOut, kTensorNames[i]);
    reader.add(Tensor(i), result);
    reader.check_result(result, reader.form_of(Tensor(i)));
  }
  return call.launch([&](cudaStream_t stream) { return attend(reader.problem, stream); });
}

inline ffi::Error handle_backward(Call& call, Out<"query gradient"> query, Out<"key gradient"> key,
                                  Out<"value gradient"> value, Out<"positions gradient"> positions,
                                  Out<"content_bias gradient"> content_bias,
                                  Out<"position_bias gradient"> position_bias) {
  const ProblemReader reader(call, query, kTensors);
  if (call.has_failed()) return call.failure();
  const Sizes sizes = reader.problem.sizes();
  reader.check_result(key, reader.form_of(kKey));
  reader.check_result(value, reader.form_of(kValue));
  const Form per_tile{kFloat32, sizes.tiles_per_head(), sizes.heads, sizes.head_size};
  reader.check_result(content_bias, per_tile);
  reader.check_result(position_bias, per_tile);
  const Shape by_distance = positions.shape;
  call.check_dtype(positions, kFloat32);
  call.check(by_distance.count() > 0 && by_distance[0] == sizes.head_size &&
                 by_distance[1] == sizes.position_heads && by_distance[2] <= kUnlimited + 8 &&
                 sizes.batch % by_distance.leading(4).count() == 0,
             positions, "must be (groups of the batch, copies, distances, heads, head size)");

  const int64_t first_distance = call.attribute<int64_t>("first_distance");
  call.check_attribute(std::abs(first_distance) <= kMaxSequence && first_distance % 8 == 0,
                       "first_distance", "must be a multiple of 8 within the longest sequence");
  const int64_t columns = call.attribute<int64_t>("columns");
  call.check_attribute(0 < columns && columns <= kMaxSequence && columns % kStepColumns == 0,
                       "columns", "must be whole steps within the longest sequence");
  const Scratch scratch = call.scratch(kGradients);
  if (call.has_failed()) return call.failure();
  const std::optional<SlabPlan> slabs = plan_slabs(sizes, columns, scratch.bytes_left());
  call.check_scratch(slabs.has_value());
  return call.launch([&](cudaStream_t stream) {
    const Backward backward{{query, key, value, positions, content_bias, position_bias},
                            int(first_distance),
                            int(columns),
                            *slabs};
    return differentiate(reader.problem, backward, scratch, stream);
  });
}

}  // namespace gpuops::attention

// An attention problem as a kernel parameter, and one head of it as a block sees it.
#pragma once

#include <numbers>

#include "core/layout.h"
#include "kernels/attention/attention.h"
#include "kernels/attention/dropout.cuh"

namespace gpuops {

// An array of shape (..., rows, heads, size). Its heads are shared by groups of query heads.
struct Heads {
  std::byte* data;
  int rows, heads, bytes;
  uint32_t elements;
  Divisor<uint32_t> group;

  Heads(const Array& array, int query_heads)
      : data(array.data),
        rows(array.shape[2]),
        heads(array.shape[1]),
        bytes(array.shape[0] * array.dtype.bytes),
        elements(array.shape.leading(3).count()),
        group(greater(query_heads / greater(heads, 1), 1)) {}

  __device__ Rows of(uint32_t element, uint32_t query_head) const {
    const int stride = heads * bytes, in_row = group.divide(query_head).quotient * bytes;
    return {data + int64_t{element} * rows * stride + in_row, stride, bytes / kVectorBytes};
  }
};

// The queries of one head that a block takes. Strips are numbered in this order.
struct Strip {
  uint32_t element, head;
  int first_query;
};

struct AttentionJob {
  enum Input {
    kQuery,
    kKey,
    kValue,
    kPositions,
    kContentBias,
    kPositionBias,
    kOffset,
    kSequence,
    kScale,
    kSaved,
    kCotangent,
    kInputs
  };
  using Elements = Offsets<uint32_t, kInputs>;

  Heads query, key, value, positions, content_bias, position_bias;
  Heads out, rounding, softmax, cotangent;
  const int32_t* offsets;
  const Sequence* sequences;
  const float* scales;                  // Null if all have `fixed_scale`.
  Indexer<uint32_t, kInputs> elements;  // From a batch element of the result to each input's.
  Divisor<uint32_t> heads, strips_per_head;
  int64_t batch, strips;
  int strip_rows;
  Reach reach;
  float fixed_scale;
  Dropout dropout;
  DeviceLimits device;

  // The result is shaped like `whole`.
  AttentionJob(const Attention& p, const Attended& saved, const Array& cotangent, Shape whole)
      : query(p.query, whole[1]),
        key(p.key, whole[1]),
        value(p.value, whole[1]),
        positions(p.positions, whole[1]),
        content_bias(p.content_bias, whole[1]),
        position_bias(p.position_bias, whole[1]),
        out(saved.out, whole[1]),
        rounding(saved.rounding, whole[1]),
        softmax(saved.softmax, whole[1]),
        cotangent(cotangent, whole[1]),
        offsets(reinterpret_cast<const int32_t*>(p.offset.data)),
        sequences(reinterpret_cast<const Sequence*>(p.sequences.data)),
        scales(reinterpret_cast<const float*>(p.scales.data)),
        elements(batch_layout(p, saved, cotangent, whole)),
        heads(whole[1]),
        batch(whole.leading(3).count()),
        reach(p.reach),
        fixed_scale(p.fixed_scale),
        dropout(p.dropout_rate),
        device(p.device) {
    cut_into_strips(kStripRows);
  }

  void cut_into_strips(int rows) {
    strip_rows = rows;
    strips_per_head = Divisor<uint32_t>(ceil_div(query.rows, rows));
    strips = batch * heads.value() * strips_per_head.value();
  }

  static Layout<kInputs> batch_layout(const Attention& p, const Attended& saved,
                                      const Array& cotangent, Shape whole) {
    return Layout<kInputs>::of(whole.leading(3), [&](int axis) {
      const auto strides = [&](const auto&... inputs) {
        return std::array{inputs.shape.leading(3).broadcast_stride(axis)...};
      };
      return strides(p.query, p.key, p.value, p.positions, p.content_bias, p.position_bias,
                     p.offset, p.sequences, p.scales, saved.out, cotangent);
    });
  }

  __device__ Strip strip(uint32_t number) const {
    const auto [rest, within] = strips_per_head.divide(number);
    const auto [element, head] = heads.divide(rest);
    return {element, head, int(within) * strip_rows};
  }

  __device__ Bounds bounds(const Elements& at) const {
    const Sequence& sequence = sequences[at[kSequence]];
    return {clamp(sequence.queries, 0, query.rows),
            {clamp(sequence.first_key, 0, key.rows), clamp(sequence.keys, 0, key.rows)}};
  }

  __device__ float scale(const Elements& at) const {
    return scales ? __ldg(scales + at[kScale]) : fixed_scale;
  }

  // Collective in the warp: through a shuffle, so that the compiler keeps one copy for all lanes.
  __device__ float log2_scale(const Elements& at) const {
    return __shfl_sync(kFullWarp, scale(at) * std::numbers::log2e_v<float>, 0);
  }

  // Beyond these limits no position is in reach either.
  __device__ int offset(const Elements& at) const {
    return clamp(offsets[at[kOffset]], -key.rows, positions.rows + query.rows);
  }
};

}  // namespace gpuops

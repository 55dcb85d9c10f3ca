#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <string_view>

#include "core/device.h"
#include "core/scratch.h"
#include "kernels/attention/plan.h"

namespace gpuops::attention {

// The arrays of a call, in the order of its buffers. Each is (..., rows, heads, size), and its
// leading axes broadcast to those of the result. Python orders its operands by these names.
enum Tensor {
  kQuery,
  kKey,
  kValue,
  kPositions,
  kContentBias,
  kPositionBias,
  kOffset,     // An int32 for each batch element.
  kSequences,  // A Sequence for each.
  kScale,      // A positive f32 for each.
  // The forward pass writes these three, and the backward pass reads them.
  kOut,
  kRounding,  // bf16: what kOut lost to its dtype.
  kSoftmax,   // Two f32 for each row: RunningSoftmax's row_max, and log2 of its sum.
  kCotangent,
  kTensors
};

inline constexpr std::array<std::string_view, kTensors> kTensorNames = {
    "query",     "key",   "value", "positions", "content_bias", "position_bias", "offset",
    "sequences", "scale", "out",   "rounding",  "softmax",      "cotangent"};

// The backward pass gives a gradient for each Tensor before kOffset. Three are f32 partial sums:
//   kPositions is (groups..., copies, distances, heads, size), to be summed over the copies.
//     Consecutive batch elements share a group, and must share their scale too.
//   The biases are (..., query tiles, heads, size), to be summed over the query tiles.
inline constexpr int kGradients = kOffset;

// Any values are safe.
struct Sequence {
  int32_t queries, first_key, keys;
  uint32_t seed[2];
};

// The "path" attribute of a call: the GPU as it is, or one of the two that it can stand in for.
enum class Path : int64_t { kBest = 0, kPortable = 1, kSmallest = 2 };

struct Problem {
  // kScale may be missing, and so may kRounding and kSoftmax in the forward pass.
  std::array<Array, kTensors> tensors;
  Shape shape;        // Of the result, with every batch axis at its full size.
  float fixed_scale;  // Holds where kScale is missing.
  Reach reach;
  float dropout_rate;
  DeviceLimits device;  // The kernels are chosen for these, which may be below the GPU's own.

  Sizes sizes() const {
    const Shape key = tensors[kKey].shape;
    return {.batch = shape.leading(3).count(),
            .queries = int(shape[2]),
            .keys = int(key[2]),
            .heads = int(shape[1]),
            .key_heads = int(key[1]),
            .position_heads = int(tensors[kPositions].shape[1]),
            .head_size = int(shape[0])};
  }
};

struct Backward {
  std::array<Array, kGradients> gradients;
  int first_distance, columns;  // As in BackwardPlan.
  SlabPlan slabs;
};

cudaError_t attend(const Problem& problem, cudaStream_t stream);

cudaError_t differentiate(const Problem& problem, const Backward& backward, Scratch scratch,
                          cudaStream_t stream);

}  // namespace gpuops::attention

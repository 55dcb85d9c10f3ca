#pragma once

#include <cuda_runtime_api.h>

#include "core/device.h"
#include "core/mask.h"
#include "core/scratch.h"

namespace gpuops {

inline constexpr int kMaxHeadSize = 128;
inline constexpr int kMaxHeads = 1 << 21;  // So that an int holds the bytes of a row.
inline constexpr int kHeadSizeStep = 8;
// The queries of one block, which are called a strip, in the backward pass.
inline constexpr int kStripRows = 128;

// One for each batch element. Any values are safe.
struct Sequence {
  int32_t queries, first_key, keys;
  uint32_t seed[2];
};

// Arrays are (..., rows, heads, size), and their leading axes broadcast to those of the result.
struct Attention {
  Array query, key, value, positions, content_bias, position_bias;
  Array offset;     // An int32 for each batch element.
  Array sequences;  // A Sequence for each.
  Array scales;     // A positive f32 for each; or empty, and all have `fixed_scale`.
  float fixed_scale;
  Reach reach;
  float dropout_rate;
  DeviceLimits device;  // The kernels are chosen for these, which may be below the GPU's own.
};

// What the backward pass needs of the forward pass. `rounding` and `softmax` may be empty.
struct Attended {
  Array out;
  Array rounding;  // bf16: what `out` lost to its dtype.
  Array softmax;   // f32 (..., queries, heads, 2): RunningSoftmax's peak, and log2 of the sum.
};

struct AttentionGradients {
  Array query, key, value;
  // f32 (groups..., copies, distances, heads, size), to be summed over the copies. Consecutive
  // batch elements share a group, and a scale. Row 0 is for a key minus query of `first_distance`,
  // a multiple of 8.
  Array distances;
  int first_distance;
  Array content_bias, position_bias;  // f32 (..., strips, heads, size), to be summed over strips.
};

cudaError_t attend(const Attention& problem, const Attended& result, cudaStream_t stream);

// `columns` is at least the keys that a strip sees, once widened to multiples of 64.
cudaError_t attention_gradients(const Attention& problem, const Attended& saved,
                                const Array& cotangent, const AttentionGradients& gradients,
                                int columns, Scratch scratch, cudaStream_t stream);

}  // namespace gpuops

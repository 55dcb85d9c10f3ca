#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "core/indices.h"
#include "core/scratch.h"

namespace gpuops {

// The caller chooses, because it sizes the scratch. The values are stored in exported programs.
enum class ScatterMethod : int64_t {
  kTable = 0,      // The axis fits in shared memory, or nearly.
  kPartition = 1,  // Many narrow rows: split into ranges that fit.
  kSort = 2,
  kPresorted = 3,
  kPresortedComplete = 4,  // Besides, every row of the output is named.
};

// Rows that are looked up and scaled on their way, instead of lying in order.
struct WeightedRows {
  Array sources;            // Along the axis of `updates`.
  bool counts_back;         // A negative source counts from the end. Otherwise it is skipped.
  Array weights;            // In the type that `updates` is summed in.
  Pack<kVectorBytes> fill;  // What a source out of range reads.
};

// out[..., indices[..., j, ...], ...] is the sum of updates[..., j, ...] over j, and over each axis
// on which `out` has size 1. Inputs broadcast. The order of the sum depends only on the inputs.
struct Scatter {
  // `out` has the dtype of `updates`; or, given an operand and f32 updates, a half-precision one.
  Array updates, indices, out;
  std::optional<WeightedRows> weighted;
  const std::byte* operand;  // What the sums are added to: null, `out` itself or an array like it.
  int axis;
  Mode mode;
  ScatterMethod method;
};

cudaError_t scatter_add(const Scatter& scatter, Scratch scratch, cudaStream_t stream);

}  // namespace gpuops

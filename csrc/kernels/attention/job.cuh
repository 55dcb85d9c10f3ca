// An attention problem as a kernel parameter, and one head of it as a block sees it.
#pragma once

#include <numbers>

#include "core/layout.h"
#include "kernels/attention/attention.h"
#include "kernels/attention/dropout.cuh"

namespace gpuops::attention {

// An array of shape (..., rows, heads, size). Each of its heads serves a group of query heads.
struct Heads {
  std::byte* data;
  int rows, heads, head_bytes;
  uint32_t batch;
  Divisor<uint32_t> group;

  Heads() = default;
  Heads(const Array& array, int query_heads)
      : data(array.data),
        rows(array.shape[2]),
        heads(array.shape[1]),
        head_bytes(array.shape[0] * array.dtype.bytes),
        batch(array.shape.leading(3).count()),
        group(max(query_heads / max(heads, 1), 1)) {}

  __device__ Rows of(uint32_t element, uint32_t query_head) const {
    const int stride = heads * head_bytes, in_row = group.divide(query_head).quotient * head_bytes;
    return {data + int64_t{element} * rows * stride + in_row, stride, head_bytes / kVectorBytes};
  }
};

// The queries that one block takes: consecutive ones, of one head of one batch element. Query
// tiles are numbered in the order of these fields.
struct QueryTile {
  uint32_t element, head;
  int first_query;
};

struct Job {
  // For one batch element of the result, the batch element that it uses of each tensor.
  using Elements = Offsets<uint32_t, kTensors>;

  Heads tensors[kTensors];
  Indexer<uint32_t, kTensors> elements;
  Sizes sizes;
  DType dtype;
  Divisor<uint32_t> heads, tiles_per_head;
  int64_t query_tiles;
  int tile_rows;
  Reach reach;
  float fixed_scale;
  Dropout dropout;
  DeviceLimits device;

  explicit Job(const Problem& problem)
      : elements(batch_layout(problem)),
        sizes(problem.sizes()),
        dtype(problem.tensors[kQuery].dtype),
        heads(sizes.heads),
        reach(problem.reach),
        fixed_scale(problem.fixed_scale),
        dropout(problem.dropout_rate),
        device(problem.device) {
    for (int i = 0; i < kTensors; ++i) tensors[i] = Heads(problem.tensors[i], sizes.heads);
    cut_into_query_tiles(kBlockRows);
  }

  void cut_into_query_tiles(int rows) {
    tile_rows = rows;
    tiles_per_head = Divisor<uint32_t>(ceil_div(sizes.queries, rows));
    query_tiles = sizes.batch * sizes.heads * tiles_per_head.value();
  }

  static Layout<kTensors> batch_layout(const Problem& problem) {
    return Layout<kTensors>::of(problem.shape.leading(3), [&](int axis) {
      Layout<kTensors>::Strides strides;
      for (int i = 0; i < kTensors; ++i)
        strides[i] = problem.tensors[i].shape.leading(3).broadcast_stride(axis);
      return strides;
    });
  }

  __device__ QueryTile query_tile(uint32_t number) const {
    const auto [rest, within] = tiles_per_head.divide(number);
    const auto [element, head] = heads.divide(rest);
    return {element, head, int(within) * tile_rows};
  }

  __device__ Rows rows(Tensor tensor, const Elements& at, uint32_t query_head) const {
    return tensors[tensor].of(at[tensor], query_head);
  }

  __device__ const Sequence& sequence(const Elements& at) const {
    return scalar<Sequence>(kSequences, at);
  }

  __device__ Bounds bounds(const Elements& at) const {
    const Sequence& given = sequence(at);
    return {clamp(given.queries, 0, sizes.queries),
            {clamp(given.first_key, 0, sizes.keys), clamp(given.keys, 0, sizes.keys)}};
  }

  __device__ float scale(const Elements& at) const {
    return tensors[kScale].data ? scalar<float>(kScale, at) : fixed_scale;
  }

  // Collective in the warp. The shuffle tells the compiler that all lanes have the same value.
  __device__ float log2_scale(const Elements& at) const {
    return __shfl_sync(kFullWarp, scale(at) * std::numbers::log2e_v<float>, 0);
  }

  // An offset beyond these limits leaves no row of the positions in reach, just as they do.
  __device__ int offset(const Elements& at) const {
    return clamp(scalar<int32_t>(kOffset, at), -sizes.keys,
                 tensors[kPositions].rows + sizes.queries);
  }

 private:
  template <class T>
  __device__ const T& scalar(Tensor tensor, const Elements& at) const {
    return reinterpret_cast<const T*>(tensors[tensor].data)[at[tensor]];
  }
};

}  // namespace gpuops::attention

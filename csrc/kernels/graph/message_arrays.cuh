// What a graph's messages are made from. They are computed in registers as they are combined, and
// never written.
#pragma once

#include "kernels/graph/combiners.cuh"
#include "kernels/graph/edge_list.cuh"
#include "kernels/scatter/columns.cuh"

namespace gpuops::graph {

using scatter::Columns;

template <class Policy>
struct MessageArrays {
  using Reduce = Policy;
  using Offset = uint32_t;
  using T = typename Policy::Term;
  using S = Widened<T>;

  Results<Policy> out;
  const T* features;
  const void* weights;  // Null if all are 1.
  TieArrays<T> ties;
  int64_t width, weights_per_edge;
  Divisor<uint64_t> columns_per_weight;
  EdgeList edges;

  explicit MessageArrays(const Aggregation& problem)
      : out(problem),
        features(elements_of<T>(problem.edges.features)),
        weights(elements_of<void>(problem.weights)),
        ties(problem.edges.ties),
        width(problem.values.shape.stride(kRowAxis)),
        weights_per_edge(problem.weights ? problem.weights->shape.stride(kRowAxis) : 1),
        columns_per_weight(width / weights_per_edge),
        edges(problem.edges, problem.order, problem.values.shape,
              problem.weights.value_or(problem.edges.receivers).shape, problem.values.shape) {}

  __device__ uint32_t key_at(uint32_t place) const {
    EdgeRows rows[1];
    edges.read({place}, rows);
    return rows[0].receiver;
  }

  // This thread's N edges of a tile, a block's width apart from place `offset` on. Places past the
  // tile's end are padding, with the last edge's receiver.
  template <int N>
  __device__ void read_edges(uint32_t first, uint32_t offset, uint32_t count,
                             EdgeRows (&rows)[N]) const {
    const auto place = [&](int i) { return offset + threadIdx.x + i * kBlockThreads; };
    uint32_t places[N];
    for (int i = 0; i < N; ++i) places[i] = first + min(place(i), count - 1);
    edges.read(places, rows);
    for (int i = 0; i < N; ++i) {
      if (place(i) >= count) rows[i].sender = kPadding;
    }
  }

  __device__ static S weight_of_edge(const void* weights, uint32_t edge) {
    return weights ? load_read_only(static_cast<const S*>(weights) + edge) : S(1);
  }
};

}  // namespace gpuops::graph

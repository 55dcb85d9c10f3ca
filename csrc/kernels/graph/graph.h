// Sums over the edges of a graph, and maps from its nodes to its edges.
//
// Every array is (..., rows, heads, channels), where a row is a node or an edge. Ids have one head
// and one channel. Leading axes number examples, and broadcast. An edge with an end outside its
// array is padding, which reaches no result. Segments are graphs whose edges have no senders.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

#include "core/scratch.h"

namespace gpuops::graph {

inline constexpr int kRowAxis = 2;

// Exported programs store these values.
enum class Combiner : int64_t { kSum = 0, kMean = 1, kMax = 2, kMin = 3, kSoftmax = 4 };
enum class Map : int64_t { kProduct = 0, kSoftmax = 1, kSoftmaxTangent = 2 };

// For the derivatives of a maximum or a minimum: the arrays at which it was taken, and its result.
// Only a message that equalled that result counts. Each array is shaped like its counterpart.
struct Ties {
  Array at_senders, at_receivers;
  std::optional<Array> weights;
  // Which of the first two is the result. The other was weighed to give the messages.
  bool has_extremum_at_senders = false;
};

struct Edges {
  Array receivers;
  // Without senders, edge e reads row e of `features`.
  std::optional<Array> senders;
  Array features;
  std::optional<Ties> ties;
};

// values[r] = the messages weights[e] * features[senders[e]] of the edges with receivers[e] == r,
// combined. Equal receivers must be consecutive.
struct Aggregation {
  Edges edges;
  // If given, the receivers have been sorted, and this is the edge that each belongs to.
  std::optional<Array> order;
  // One for each edge, in the type that the features are summed in; or one for each head or
  // channel, in the features' own.
  std::optional<Array> weights;
  Combiner combiner;
  // In either of those two types. For a softmax, the maximum.
  Array values;
  // Shaped like `values`: how many messages there were, or how many tied for the extremum, as
  // int32. For a softmax, the sum of exp(message - maximum).
  std::optional<Array> counts;
  // If not, rows that no edge names are left unwritten.
  bool fills_empty_rows = true;
};

cudaError_t aggregate(const Aggregation& problem, Scratch scratch, cudaStream_t stream);

// out[e], from a = features[senders[e]] and b = at_receivers[receivers[e]]:
//
//   kProduct          a * b, or b alone if there are no senders
//   kSoftmax          exp(a - b) / second[receivers[e]]
//   kSoftmaxTangent   second[e] * (a - b)
//
// An array with a row for each edge is shaped like `out`.
struct EdgeMap {
  Edges edges;
  Map map;
  Array at_receivers;
  std::optional<Array> second;
  Array out;
};

cudaError_t map_edges(const EdgeMap& problem, cudaStream_t stream);

}  // namespace gpuops::graph

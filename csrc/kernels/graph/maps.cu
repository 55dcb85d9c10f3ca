// Writes a row for each edge, from the rows at its ends.
#include "core/launch.cuh"
#include "kernels/graph/combiners.cuh"
#include "kernels/graph/edge_list.cuh"

namespace gpuops::graph {
namespace {

// Where an edge's columns start in the arrays at its two ends, and in one with a row for each edge.
struct Starts {
  int64_t sender, receiver, edge;
};

// A map loads all that kCount columns of an edge need, and then gives the result for each column.
template <class T, int kCount, bool kHasTies>
struct Product {
  static constexpr int kEdges = kHasTies ? 2 : 4;

  const T *features, *at_receivers;
  TieArrays<T> ties;

  explicit Product(const EdgeMap& problem)
      : features(elements_of<T>(problem.edges.features)),
        at_receivers(elements_of<T>(problem.at_receivers)),
        ties(problem.edges.ties) {}

  struct Loaded {
    Elements<T, kCount> a, b, tie_at_sender, tie_at_receiver, tie_weight;
  };

  __device__ void load(Starts at, Loaded& loaded) const {
    loaded.a.load(features + at.sender);
    loaded.b.load(at_receivers + at.receiver);
    if constexpr (kHasTies) {
      loaded.tie_at_sender.load(ties.at_senders + at.sender);
      loaded.tie_at_receiver.load(ties.at_receivers + at.receiver);
      loaded.tie_weight.load(static_cast<const T*>(ties.weights) + at.edge);
    }
  }

  __device__ Widened<T> operator()(const Loaded& loaded, int i) const {
    if constexpr (kHasTies) {
      if (!ties.is_tie(loaded.tie_at_sender[i], loaded.tie_at_receiver[i], loaded.tie_weight[i]))
        return 0;
    }
    return loaded.a[i] * loaded.b[i];
  }
};

// The gradient of a segment's data: the row at its receiver, or only the columns in which it tied.
template <class T, int kCount, bool kHasTies>
struct Spread {
  static constexpr int kEdges = 4;

  const T* at_receivers;
  TieArrays<T> ties;

  explicit Spread(const EdgeMap& problem)
      : at_receivers(elements_of<T>(problem.at_receivers)), ties(problem.edges.ties) {}

  struct Loaded {
    Elements<T, kCount> row, data, extremum;
  };

  __device__ void load(Starts at, Loaded& loaded) const {
    if constexpr (kHasTies) {
      loaded.data.load(ties.at_senders + at.edge);
      loaded.extremum.load(ties.at_receivers + at.receiver);
    }
    loaded.row.load(at_receivers + at.receiver);
  }

  __device__ Widened<T> operator()(const Loaded& loaded, int i) const {
    return !kHasTies || loaded.data[i] == loaded.extremum[i] ? loaded.row[i] : 0;
  }
};

template <class T, int kCount>
struct Softmax {
  using S = Widened<T>;
  static constexpr int kEdges = kCount == 1 ? 8 : 2;

  const T *logits, *maxima;
  const S* sums;

  explicit Softmax(const EdgeMap& problem)
      : logits(elements_of<T>(problem.edges.features)),
        maxima(elements_of<T>(problem.at_receivers)),
        sums(elements_of<S>(problem.second)) {}

  struct Loaded {
    Elements<T, kCount> logit, maximum;
    Elements<S, kCount> sum;
  };

  __device__ void load(Starts at, Loaded& loaded) const {
    loaded.logit.load(logits + at.edge);
    loaded.maximum.load(maxima + at.receiver);
    loaded.sum.load(sums + at.receiver);
  }

  __device__ S operator()(const Loaded& loaded, int i) const {
    const S term = exponential(loaded.logit[i] - loaded.maximum[i]), sum = loaded.sum[i];
    if constexpr (std::is_same_v<S, float>) {
      // A sum that is not 0 lies between 1 and the number of edges, where this is accurate.
      return sum == 0 ? 0 : __fdividef(term, sum);
    } else {
      return sum == 0 ? 0 : term / sum;
    }
  }
};

template <class T, int kCount>
struct SoftmaxTangent {
  using S = Widened<T>;
  static constexpr int kEdges = kCount == 1 ? 4 : 2;

  const T *tangents, *probabilities;
  const S* means;

  explicit SoftmaxTangent(const EdgeMap& problem)
      : tangents(elements_of<T>(problem.edges.features)),
        probabilities(elements_of<T>(problem.second)),
        means(elements_of<S>(problem.at_receivers)) {}

  struct Loaded {
    Elements<T, kCount> tangent, probability;
    Elements<S, kCount> mean;
  };

  __device__ void load(Starts at, Loaded& loaded) const {
    loaded.tangent.load(tangents + at.edge);
    loaded.probability.load(probabilities + at.edge);
    loaded.mean.load(means + at.receiver);
  }

  __device__ S operator()(const Loaded& loaded, int i) const {
    return loaded.probability[i] * (loaded.tangent[i] - loaded.mean[i]);
  }
};

template <class T, class Function>
struct MapJob {
  Function function;
  T* out;
  int64_t width;
  uint32_t lane_bits;
  Divisor<uint32_t> strips;
  EdgeList edges;
};

// A block takes a tile of the edges and a strip of the columns. A group of lanes takes a few edges.
template <class T, int kCount, class Function>
__global__ void __launch_bounds__(kBlockThreads)
    map_tile(const __grid_constant__ MapJob<T, Function> job) {
  constexpr int kEdges = Function::kEdges;
  const LaneGroups threads(job.lane_bits);
  const auto [tile, strip] = job.strips.divide(blockIdx.x);
  const int64_t column = (int64_t{strip} * threads.lanes + threads.lane) * kCount;
  if (column >= job.width) return;
  const auto place = [&](int u) { return (tile * kEdges + u) * threads.groups + threads.group; };
  const auto start = [&](uint32_t row) { return row * job.width + column; };

  uint32_t places[kEdges];
  for (int u = 0; u < kEdges; ++u) places[u] = min(place(u), job.edges.count() - 1);
  EdgeRows rows[kEdges];
  job.edges.read(places, rows);
  // Padding reads row 0. Without a branch, the loads by edge need not wait for the ids.
  typename Function::Loaded loaded[kEdges];
#pragma unroll
  for (int u = 0; u < kEdges; ++u) {
    const bool is_padding = rows[u].sender == kPadding;
    job.function.load({start(is_padding ? 0 : rows[u].sender),
                       start(is_padding ? 0 : rows[u].receiver), start(places[u])},
                      loaded[u]);
  }
#pragma unroll
  for (int u = 0; u < kEdges; ++u) {
    if (place(u) >= job.edges.count()) break;
    Elements<T, kCount>::store(job.out + start(places[u]), [&](int i) {
      return rows[u].sender == kPadding ? 0 : job.function(loaded[u], i);
    });
  }
}

template <class T, int kCount, class Function>
cudaError_t launch_map(const EdgeMap& problem, cudaStream_t stream) {
  const Shape out = problem.out.shape;
  const int64_t width = out.stride(kRowAxis), items = width / kCount;
  const int lane_bits = lane_bits_for(items, kBlockThreads);
  const int64_t strips = ceil_div(items, 1 << lane_bits);
  const MapJob<T, Function> job{.function = Function(problem),
                                .out = reinterpret_cast<T*>(problem.out.data),
                                .width = width,
                                .lane_bits = uint32_t(lane_bits),
                                .strips = Divisor<uint32_t>(strips),
                                .edges = {problem.edges, {}, problem.at_receivers.shape, out, out}};
  const int64_t tiles =
      ceil_div<int64_t>(job.edges.count(), Function::kEdges * (kBlockThreads >> lane_bits));
  return launch(map_tile<T, kCount, Function>, {tiles * strips}, stream, job);
}

template <class T, int kCount>
cudaError_t choose_map(const EdgeMap& problem, cudaStream_t stream) {
  if (problem.map == Map::kSoftmax)
    return launch_map<T, kCount, Softmax<T, kCount>>(problem, stream);
  if (problem.map == Map::kSoftmaxTangent)
    return launch_map<T, kCount, SoftmaxTangent<T, kCount>>(problem, stream);
  return dispatch_bool(problem.edges.ties.has_value(), [&]<bool kHasTies>() {
    return problem.edges.senders
               ? launch_map<T, kCount, Product<T, kCount, kHasTies>>(problem, stream)
               : launch_map<T, kCount, Spread<T, kCount, kHasTies>>(problem, stream);
  });
}

}  // namespace

cudaError_t map_edges(const EdgeMap& problem, cudaStream_t stream) {
  const Array& out = problem.out;
  // Without nodes every edge is padding, and there is no row 0 for it to read.
  if (problem.at_receivers.bytes() == 0 || problem.edges.features.bytes() == 0)
    return cudaMemsetAsync(out.data, 0, out.bytes(), stream);
  return dispatch_float(out.dtype, [&]<class T>(T) {
    return out.shape.stride(kRowAxis) * sizeof(T) % kVectorBytes == 0
               ? choose_map<T, kVectorBytes / sizeof(T)>(problem, stream)
               : choose_map<T, 1>(problem, stream);
  });
}

}  // namespace gpuops::graph

// A graph's messages as a Terms policy of kernels/scatter/runs.cuh. A group of lanes reads each
// row.
#pragma once

#include "kernels/graph/message_arrays.cuh"

namespace gpuops::graph {

enum class Weights { kNone, kPerEdge, kPerColumn };

template <class Policy, Columns kColumns_, Weights kWeights, bool kHasTies>
struct Messages : MessageArrays<Policy> {
  using T = typename Policy::Term;
  using S = Widened<T>;
  using Lane = scatter::LaneColumns<Policy, kColumns_>;
  using Values = typename Lane::Values;
  static constexpr Columns kColumns = kColumns_;
  static constexpr bool kIsSingle = false;

  static constexpr bool kPerEdge = kWeights == Weights::kPerEdge,
                        kPerColumn = kWeights == Weights::kPerColumn;
  static constexpr int kTotalsBytes = sizeof(typename Lane::Totals);
  // A thread gets 64 registers, or 80 if it has more to hold.
  static constexpr int kBlocksPerMultiprocessor =
      kTotalsBytes > 32 || kPerColumn || kHasTies ? 3 : 4;
  static constexpr int kBatch = kHasTies || sizeof(S) == 8 ? 2 : 4;
  // A longer tile has fewer scans for each edge, but must share 48 KiB with the totals.
  static constexpr int kTileEntries = sizeof(S) == 8                  ? 512
                                      : kTotalsBytes > 32 || kHasTies ? 1024
                                                                      : 2048;
  static constexpr int kTileBatches = kTileEntries / kBatch;

  struct Nothing {};
  template <bool kExists, class Element>
  using Each = std::conditional_t<kExists, Element[kBatch], Nothing>;

  struct alignas(4 * kBatch) Batch {
    uint32_t keys[kBatch], senders[kBatch];
    // With a weight for each edge: those weights, and then the ones that the ties were found with.
    // With a weight for each column: the edges' numbers, by which `load` finds their rows.
    std::conditional_t<kPerColumn, uint32_t, S> weighing[1 + (kPerEdge && kHasTies)][kBatch];
  };

  struct Loaded {
    Values features[kBatch];
    Each<kPerColumn, Values> weights;
    Each<kHasTies, Values> at_senders, at_receivers;
    Each<kPerColumn && kHasTies, Values> tie_weights;
  };

  using MessageArrays<Policy>::MessageArrays;

  class Reader {
   public:
    __device__ Reader(const Messages& messages, uint32_t, const Lane& lane)
        : arrays_(messages), lane_(lane), first_column_(lane.count > 0 ? lane.first : 0) {
      for (int i = 0; i < kWeightColumns && kPerColumn; ++i)
        weight_columns_[i] = messages.columns_per_weight.divide(column_of(i)).quotient;
    }

    __device__ void read_tile(Batch* batches, uint32_t first, uint32_t count) const {
      constexpr int kAtOnce = min(kTileEntries / kBlockThreads, 4);
      for (uint32_t offset = 0; offset < count; offset += kAtOnce * kBlockThreads) {
        EdgeRows rows[kAtOnce];
        arrays_.read_edges(first, offset, count, rows);
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          Batch& batch = batches[(offset + threadIdx.x + i * kBlockThreads) / kBatch];
          const uint32_t slot = threadIdx.x % kBatch;
          batch.keys[slot] = rows[i].receiver;
          batch.senders[slot] = rows[i].sender;
          if constexpr (kPerColumn) batch.weighing[0][slot] = rows[i].edge;
          if constexpr (kPerEdge)
            batch.weighing[0][slot] = arrays_.weight_of_edge(arrays_.weights, rows[i].edge);
          if constexpr (kPerEdge && kHasTies)
            batch.weighing[1][slot] = arrays_.weight_of_edge(arrays_.ties.weights, rows[i].edge);
        }
      }
    }

    __device__ Batch fetch(const Batch& batch) const { return batch; }

    // Padding reads row 0, and a lane past the row's end reads column 0. A load behind a branch
    // would keep its registers from one batch to the next, and make the others spill.
    __device__ Loaded load(const Batch& batch) const {
      Loaded loaded;
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        const bool is_padding = batch.senders[u] == kPadding;
        const uint32_t sender = is_padding ? 0 : batch.senders[u];
        loaded.features[u] = load_row(arrays_.features, sender);
        if constexpr (kPerColumn)
          loaded.weights[u] = load_weights(arrays_.weights, batch.weighing[0][u]);
        if constexpr (kHasTies) {
          loaded.at_senders[u] = load_row(arrays_.ties.at_senders, sender);
          loaded.at_receivers[u] =
              load_row(arrays_.ties.at_receivers, is_padding ? 0 : batch.keys[u]);
          if constexpr (kPerColumn)
            loaded.tie_weights[u] = load_weights(arrays_.ties.weights, batch.weighing[0][u]);
        }
      }
      return loaded;
    }

    __device__ void append(typename Lane::Totals& totals, const Batch& batch, const Loaded& loaded,
                           int u, bool) const {
      if (batch.senders[u] == kPadding) return;
#pragma unroll
      for (int i = 0; i < Lane::kCount; ++i) {
        const auto column = [&](const Values(&values)[kBatch]) {
          return S(values[u].template get<T>(i));
        };
        const auto weight = [&](int which, const auto& of_columns) {
          if constexpr (kPerEdge) {
            return batch.weighing[which][u];
          } else if constexpr (kPerColumn) {
            return has_weight_per_vector() ? S(of_columns[u].template get<T>(0))
                                           : column(of_columns);
          } else {
            return S(1);
          }
        };
        if constexpr (kHasTies) {
          if (!arrays_.ties.is_tie(column(loaded.at_senders), column(loaded.at_receivers),
                                   weight(1, loaded.tie_weights)))
            continue;
        }
        totals.of[i] = arrays_.out.policy.add(totals.of[i], weight(0, loaded.weights),
                                              column(loaded.features));
      }
    }

    __device__ int64_t target(uint32_t key) const { return key * arrays_.width; }

    __device__ void write(int64_t target, const typename Lane::Totals& totals) const {
      if constexpr (Lane::kIsVector) {
        if (lane_.count > 0) arrays_.out.write_consecutive(target + lane_.first, totals.of);
      } else {
        int64_t places[Lane::kCount];
        for (int i = 0; i < Lane::kCount; ++i)
          places[i] = i < lane_.count ? target + lane_.first + i * lane_.step : -1;
        arrays_.out.write(places, totals.of);
      }
    }

   private:
    static constexpr int kWeightColumns = Lane::kIsVector ? 1 : Lane::kCount;

    __device__ int64_t column_of(int i) const {
      return first_column_ + (i < lane_.count ? i * lane_.step : 0);
    }

    __device__ bool has_weight_per_vector() const {
      return Lane::kIsVector && arrays_.weights_per_edge != arrays_.width;
    }

    __device__ Values load_row(const T* rows, uint32_t row) const {
      const T* const start = rows + row * arrays_.width;
      if constexpr (Lane::kIsVector) {
        return Values::load(start + first_column_);
      } else {
        Values values;
        for (int i = 0; i < Lane::kCount; ++i) values.values[i] = start[column_of(i)];
        return values;
      }
    }

    // If a vector lies within one head, its one weight is returned as the first element.
    __device__ Values load_weights(const void* weights, uint32_t edge) const {
      const T* const row = static_cast<const T*>(weights) + edge * arrays_.weights_per_edge;
      Values values{};
      if constexpr (Lane::kIsVector) {
        if (has_weight_per_vector()) {
          values.set(0, Pack<sizeof(T)>::load(row + weight_columns_[0]));
        } else {
          values = Values::load(row + weight_columns_[0]);
        }
      } else {
        for (int i = 0; i < Lane::kCount; ++i) values.values[i] = row[weight_columns_[i]];
      }
      return values;
    }

    const Messages& arrays_;
    const Lane& lane_;
    int64_t first_column_;
    int64_t weight_columns_[kWeightColumns];
  };
};

}  // namespace gpuops::graph

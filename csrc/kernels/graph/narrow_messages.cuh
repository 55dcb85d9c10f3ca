// The Terms policy for rows of at most kWidth columns.
//
// If each thread read the consecutive rows that it combines, a warp would touch a cache line for
// each lane. So the block reads a tile's rows along with its keys, which coalesces, and keeps the
// messages in shared memory. A lane then combines one column of them.
#pragma once

#include "kernels/graph/message_arrays.cuh"

namespace gpuops::graph {

template <class Policy, int kWidth>
struct NarrowMessages : MessageArrays<Policy> {
  using T = typename Policy::Term;
  using S = Widened<T>;
  using Lane = scatter::LaneColumns<Policy, Columns::kSingle>;
  static constexpr Columns kColumns = Columns::kSingle;
  static constexpr bool kIsSingle = kWidth == 1;
  static constexpr int kBlocksPerMultiprocessor = 4;
  static constexpr int kBatch = kIsSingle ? 32 / sizeof(S) : 4;
  static constexpr int kTileBatches = kWidth == 4 ? 2 * kBlockThreads : kBlockThreads;
  // Edges that a thread reads together.
  static constexpr int kAtOnce = kIsSingle ? kBatch : 4;
  // Set in the key of an edge that is padding. Its key must stay, so that its run is not broken.
  static constexpr uint32_t kSkipBit = 1u << 31;

  // An odd number of vectors avoids bank conflicts.
  static constexpr int kBatchVectors =
      kBatch * (sizeof(uint32_t) + kWidth * sizeof(S)) / kVectorBytes | 1;
  union Batch {
    struct {
      uint32_t keys[kBatch];
      S messages[kWidth][kBatch];
    } entries;
    Pack<kVectorBytes> vectors[kBatchVectors];
  };

  struct Fetched {
    uint32_t keys[kBatch];
    bool is_skipped[kBatch];
    S messages[kBatch];
  };
  struct Loaded {};

  using MessageArrays<Policy>::MessageArrays;

  class Reader {
   public:
    __device__ Reader(const NarrowMessages& messages, uint32_t, const Lane& lane)
        : arrays_(messages), lane_(lane) {}

    __device__ void read_tile(Batch* batches, uint32_t first, uint32_t count) const {
      const bool has_weight_rows = !kIsSingle && arrays_.weights_per_edge > 1;
      for (uint32_t offset = 0; offset < count; offset += kAtOnce * kBlockThreads) {
        EdgeRows rows[kAtOnce];
        arrays_.read_edges(first, offset, count, rows);
        S messages[kAtOnce][kWidth];
        load_rows(
            arrays_.features,
            [&](int i) { return rows[i].sender == kPadding ? 0 : rows[i].sender; },
            [&](int i, int column, S feature) { messages[i][column] = feature; });
        const auto weigh = [&](int i, int column, S weight) {
          messages[i][column] = rounded_message<S>(weight, messages[i][column]);
        };
        if (Policy::kTakesWeights && has_weight_rows) {
          load_rows(
              static_cast<const T*>(arrays_.weights), [&](int i) { return rows[i].edge; }, weigh);
        } else if (Policy::kTakesWeights && arrays_.weights) {
#pragma unroll
          for (int i = 0; i < kAtOnce; ++i) {
            const S weight = arrays_.weight_of_edge(arrays_.weights, rows[i].edge);
            for (int column = 0; column < kWidth; ++column) weigh(i, column, weight);
          }
        }
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          auto& batch = batches[(offset + threadIdx.x + i * kBlockThreads) / kBatch].entries;
          const uint32_t slot = threadIdx.x % kBatch;
          batch.keys[slot] = rows[i].receiver | (rows[i].sender == kPadding ? kSkipBit : 0);
          for (int column = 0; column < kWidth; ++column)
            batch.messages[column][slot] = messages[i][column];
        }
      }
    }

    __device__ Fetched fetch(const Batch& batch) const {
      Fetched fetched;
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        const uint32_t key = batch.entries.keys[u];
        fetched.keys[u] = key == kPadding ? key : key & ~kSkipBit;
        fetched.is_skipped[u] = key & kSkipBit;
        fetched.messages[u] = batch.entries.messages[threadIdx.x % kWidth][u];
      }
      return fetched;
    }

    __device__ Loaded load(const Fetched&) const { return {}; }

    __device__ void append(typename Lane::Totals& totals, const Fetched& fetched, Loaded, int u,
                           bool) const {
      if (!fetched.is_skipped[u])
        totals.of[0] = arrays_.out.policy.add(totals.of[0], 1, fetched.messages[u]);
    }

    __device__ int64_t target(uint32_t key) const { return int64_t{key} * width(); }

    __device__ void write(int64_t target, const typename Lane::Totals& totals) const {
      if (lane_.count > 0) arrays_.out.write_consecutive(target + lane_.first, totals.of);
    }

   private:
    __device__ uint32_t width() const { return kIsSingle ? 1 : arrays_.width; }

    // Calls use(i, column, element) for this thread's rows. A column past the end repeats the last.
    template <class RowOf, class Use>
    __device__ __forceinline__ void load_rows(const T* rows, RowOf row_of, Use use) const {
      if (width() == kWidth) {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
          Elements<T, kWidth> row;
          row.load(rows + uint64_t{row_of(i)} * kWidth);
#pragma unroll
          for (int column = 0; column < kWidth; ++column) use(i, column, row[column]);
        }
      } else {
#pragma unroll
        for (int i = 0; i < kAtOnce; ++i) {
#pragma unroll
          for (uint32_t column = 0; column < kWidth; ++column)
            use(i, column, S(rows[uint64_t{row_of(i)} * width() + min(column, width() - 1)]));
        }
      }
    }

    const NarrowMessages& arrays_;
    const Lane& lane_;
  };
};

}  // namespace gpuops::graph

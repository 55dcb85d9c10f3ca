// A scatter's updates as the Terms policy of runs.cuh.
#pragma once

#include "kernels/scatter/columns.cuh"
#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {

template <class Reduce_, class Offset_, Columns kColumns_, bool kWeighted>
struct UpdateTerms {
  using Reduce = Reduce_;
  using Offset = Offset_;
  using T = typename Reduce::Term;
  using S = typename Reduce::Total;
  using Rows = Lookup<Offset>;
  using Lane = LaneColumns<Reduce, kColumns_>;
  static constexpr Columns kColumns = kColumns_;
  static constexpr bool kIsSingle = kColumns == Columns::kSingle;
  // This leaves a thread 64 registers, and a batch is as long as those allow.
  static constexpr int kBlocksPerMultiprocessor = 4;
  static constexpr int kBatch = (kIsSingle ? 32 : 16) / sizeof(Offset),
                       kTileBatches = kBlockThreads;

  // For single elements, `scales` holds the whole terms.
  struct alignas(kVectorBytes) Batch {
    Offset keys[kBatch];
    S scales[kWeighted || kIsSingle ? kBatch : 1];
    alignas(kVectorBytes) Offset rows[kIsSingle ? 1 : kBatch];
  };

  struct Loaded {
    typename Lane::Values values[kBatch];
  };

  UpdateRows<T> rows;
  Output<Reduce> out;
  Entries<Offset> entries;
  Indexer<uint64_t, 2> batches;

  __device__ Offset key_at(Offset place) const { return entries.key_at(place); }

  class Reader {
   public:
    __device__ Reader(const UpdateTerms& terms, uint32_t batch, const Lane& lane)
        : terms_(terms), lane_(lane) {
      const auto origin = terms.batches(batch);
      first_output_ = origin[0];
      updates_ = terms.rows.at(0, lane.first) + origin[1];
    }

    __device__ void read_tile(Batch* batches, Offset first, uint32_t count) const {
      const auto batch = [&](int i) -> Batch& {
        return batches[(threadIdx.x + i * kBlockThreads) / kBatch];
      };
      const uint32_t slot = threadIdx.x % kBatch;
      Offset places[kBatch], keys[kBatch];
      T values[kBatch];
      bool is_skipped[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i)
        places[i] = first + min(threadIdx.x + i * kBlockThreads, count - 1);
      terms_.entries.template read<kWeighted, S>(
          places, keys, [&](const auto& rows, const auto& scales) {
#pragma unroll
            for (int i = 0; i < kBatch; ++i) {
              if constexpr (kWeighted) batch(i).scales[slot] = scales[i];
              if constexpr (kIsSingle) {
                is_skipped[i] = kWeighted && rows[i] == Rows::kSkipped;
                values[i] = kWeighted ? terms_.entries.lookup.element(updates_, rows[i])
                                      : updates_[rows[i]];
              } else {
                batch(i).rows[slot] = rows[i];
              }
            }
          });
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        batch(i).keys[slot] = keys[i];
        if constexpr (kIsSingle) {
          S& term = batch(i).scales[slot];
          const bool is_padding = threadIdx.x + i * kBlockThreads >= count;
          if (is_skipped[i] || is_padding) {
            term = Reduce::identity();
          } else if constexpr (kWeighted) {
            term = Reduce::weigh(term, values[i]);
          } else {
            term = terms_.out.reduction.lift(values[i]);
          }
        }
      }
    }

    __device__ Batch fetch(const Batch& batch) const { return batch; }

    __device__ Loaded load(const Batch& batch) const {
      Loaded loaded;
#pragma unroll
      for (int u = 0; u < kBatch && !kIsSingle; ++u) {
        loaded.values[u] = Lane::filled(terms_.entries.lookup.fill);
        if (!kWeighted || batch.rows[u] < Rows::kFilled) {
          lane_.load(updates_ + batch.rows[u] * terms_.rows.row_size, terms_.rows.column_stride,
                     loaded.values[u]);
        }
      }
      return loaded;
    }

    __device__ void append(typename Lane::Totals& totals, const Batch& batch, const Loaded& loaded,
                           int u, bool exists) const {
      if constexpr (kIsSingle) {
        totals.of[0] = Reduce::combine(totals.of[0], batch.scales[u]);
      } else if constexpr (kWeighted) {
        if (exists && batch.rows[u] != Rows::kSkipped)
          totals.append_weighted(loaded.values[u], batch.scales[u]);
      } else {
        if (exists) totals.append(terms_.out.reduction, loaded.values[u]);
      }
    }

    __device__ int64_t target(Offset key) const {
      return first_output_ + key * (kIsSingle ? 1 : terms_.rows.width);
    }

    __device__ void write(int64_t target, const typename Lane::Totals& totals) const {
      lane_.write(terms_.out, target, totals);
    }

   private:
    const UpdateTerms& terms_;
    const Lane& lane_;
    int64_t first_output_;
    const T* updates_;
  };
};

}  // namespace gpuops::scatter

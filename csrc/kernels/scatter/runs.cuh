// Reduces runs of entries with equal keys, and writes each output row once.
//
// A block takes a chunk of the entries and a strip of the columns, and goes through its chunk a
// tile at a time. Each group of lanes walks a few consecutive entries of the tile, and writes the
// runs that lie wholly inside those. A scan across the groups then joins the runs that they share.
// A run that crosses the chunk's edge goes to the partial results instead of the output.
#pragma once

#include "kernels/scatter/columns.cuh"
#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {

// This leaves a thread 64 registers.
inline constexpr int kRunBlocksPerMultiprocessor = 4;

// Rows that a lane has in flight, as far as its registers allow.
template <class Offset, Columns kColumns>
constexpr int kRowsInFlight = (kColumns == Columns::kSingle ? 32 : 16) / sizeof(Offset);

// Entries that a block holds in shared memory at a time.
template <class Offset, Columns kColumns>
constexpr int kTileEntries = kBlockThreads * kRowsInFlight<Offset, kColumns>;

template <class Reduce, class Offset>
struct RunJob {
  using T = typename Reduce::Term;

  UpdateRows<T> rows;
  Output<Reduce> out;
  Partials<typename Reduce::Total> partials;  // Of no chunks if there is just one.
  uint32_t lane_bits;
  uint32_t entries_per_group;  // In a tile; a multiple of kRowsInFlight.
  Offset entries_per_chunk;
  Divisor<uint32_t> strips, chunks;
  Entries<Offset> entries;
  Indexer<uint64_t, 2> batches;
};

// The totals of each thread of the block, laid out without bank conflicts.
template <class Totals>
struct Exchange {
  static constexpr int kCount = std::extent_v<decltype(Totals::of)>;

  std::remove_extent_t<decltype(Totals::of)> totals[kCount][kBlockThreads];

  __device__ void put(uint32_t thread, const Totals& from) {
    for (int i = 0; i < kCount; ++i) totals[i][thread] = from.of[i];
  }
  __device__ Totals get(uint32_t thread) const {
    Totals to;
    for (int i = 0; i < kCount; ++i) to.of[i] = totals[i][thread];
    return to;
  }
};

// A tile of entries in shared memory. The block reads them once, instead of each lane of a group
// reading the same ones. The last entry is repeated to fill its batch.
template <class Reduce, class Offset, Columns kColumns, bool kWeighted>
struct EntryTile {
  using T = typename Reduce::Term;
  using S = typename Reduce::Total;
  using Rows = Lookup<Offset>;
  static constexpr int kBatch = kRowsInFlight<Offset, kColumns>;
  static constexpr bool kIsSingle = kColumns == Columns::kSingle;

  // For single elements, `scales` holds the whole terms.
  struct alignas(kVectorBytes) Batch {
    Offset keys[kBatch];
    S scales[kWeighted || kIsSingle ? kBatch : 1];
    alignas(kVectorBytes) Offset rows[kIsSingle ? 1 : kBatch];
  } batches[kBlockThreads];

  __device__ void read(const RunJob<Reduce, Offset>& job, const T* updates, Offset first,
                       uint32_t count) {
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
    job.entries.template read<kWeighted, S>(
        places, keys, [&](const auto& rows, const auto& scales) {
#pragma unroll
          for (int i = 0; i < kBatch; ++i) {
            if constexpr (kWeighted) batch(i).scales[slot] = scales[i];
            if constexpr (kIsSingle) {
              is_skipped[i] = kWeighted && rows[i] == Rows::kSkipped;
              values[i] =
                  kWeighted ? job.entries.lookup.element(updates, rows[i]) : updates[rows[i]];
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
          term = job.out.reduction.lift(values[i]);
        }
      }
    }
  }
};

template <class Reduce, class Offset, Columns kColumns, bool kWeighted>
__global__ void __launch_bounds__(kBlockThreads, kRunBlocksPerMultiprocessor)
    reduce_runs_of_chunk(RunJob<Reduce, Offset> job) {
  using T = typename Reduce::Term;
  using S = typename Reduce::Total;
  using P = Partials<S>;
  using Lane = LaneColumns<Reduce, kColumns>;
  using Totals = typename Lane::Totals;
  using Rows = Lookup<Offset>;
  constexpr int kUnroll = kRowsInFlight<Offset, kColumns>;
  constexpr bool kIsSingle = kColumns == Columns::kSingle;
  constexpr Offset kNone = kOutside<Offset>;

  const LaneGroups threads(kIsSingle ? 0 : job.lane_bits);
  const auto [slot, strip] = job.strips.divide(blockIdx.x);
  const auto [batch, chunk] = job.chunks.divide(slot);
  const auto origin = job.batches(batch);
  const int64_t width = kIsSingle ? 1 : job.rows.width;
  const Lane lane(kIsSingle ? 0 : strip, threads, width);
  const T* const updates = job.rows.at(0, lane.first) + origin[1];
  const Offset chunk_begin = chunk * job.entries_per_chunk;
  const Offset chunk_end = min(chunk_begin + job.entries_per_chunk, job.entries.count);
  const auto target = [&](Offset key) {
    return key == kNone ? P::kUnused : int64_t(origin[0] + key * width);
  };

  // The keys of the runs that this chunk shares with the one before and the one after.
  __shared__ Offset shared_keys[2];
  if (threadIdx.x < 2) shared_keys[threadIdx.x] = kNone;
  if (threadIdx.x < 2 && job.partials.chunks > 0) {
    const bool is_end = threadIdx.x == P::kBegun;
    const Offset edge = is_end ? chunk_end : chunk_begin;
    Offset key = edge == 0 || edge == job.entries.count ? kNone : job.entries.key_at(edge);
    if (key != kNone && key != job.entries.key_at(edge - 1)) key = kNone;
    if (key != kNone && is_end && chunk_begin > 0 && key == job.entries.key_at(chunk_begin - 1))
      key = kNone;
    shared_keys[threadIdx.x] = key;
    if (strip == 0) job.partials.target(slot, typename P::Slot(threadIdx.x)) = target(key);
  }
  const auto finish = [&](Offset key, const Totals& totals) {
    if (key == kNone) return;
    const bool continued = key == shared_keys[P::kContinued];
    if (continued || key == shared_keys[P::kBegun]) {
      lane.write_partial(job.partials.row(slot, continued ? P::kContinued : P::kBegun), totals);
    } else {
      lane.write(job.out, target(key), totals);
    }
  };

  // A group's first run may have begun in an earlier group, so it waits in `heads`. Its last run
  // may go on, so it is scanned through `tails`. The last group's tail is carried to the next tile.
  __shared__ Exchange<Totals> heads, tails;
  __shared__ Offset tail_keys[kBlockThreads];
  __shared__ bool joins[kBlockThreads];
  const uint32_t previous = (threadIdx.x - threads.lanes) % kBlockThreads;
  const uint32_t tile_size = job.entries_per_group * threads.groups;
  __shared__ EntryTile<Reduce, Offset, kColumns, kWeighted> entries;

  for (Offset tile = chunk_begin; tile < chunk_end; tile += tile_size) {
    const uint32_t count = min<Offset>(chunk_end - tile, tile_size);
    entries.read(job, updates, tile, count);
    __syncthreads();
    const uint32_t begin = threads.group * job.entries_per_group;
    const uint32_t end = min(begin + job.entries_per_group, count);
    const Offset head_key = begin < end ? entries.batches[begin / kUnroll].keys[0] : kNone;
    Offset key = head_key;
    bool has_one_run = true;
    Totals totals;
    totals.clear();
    for (uint32_t place = begin; place < end; place += kUnroll) {
      const auto [keys, scales, rows] = entries.batches[place / kUnroll];
      typename Lane::Values values[kUnroll];
#pragma unroll
      for (int u = 0; u < kUnroll && !kIsSingle; ++u) {
        values[u] = Lane::filled(job.entries.lookup.fill);
        if (!kWeighted || rows[u] < Rows::kFilled) {
          lane.load(updates + rows[u] * job.rows.row_size, job.rows.column_stride, values[u]);
        }
      }
#pragma unroll
      for (int u = 0; u < kUnroll; ++u) {
        if (keys[u] != key) {
          if (has_one_run) {
            heads.put(threadIdx.x, totals);
          } else if (key != kNone) {
            lane.write(job.out, target(key), totals);
          }
          has_one_run = false;
          key = keys[u];
          totals.clear();
        }
        if constexpr (kIsSingle) {
          totals.of[0] = Reduce::combine(totals.of[0], scales[u]);
        } else if (place + u < end && (!kWeighted || rows[u] != Rows::kSkipped)) {
          if constexpr (kWeighted) {
            totals.append_weighted(values[u], scales[u]);
          } else {
            totals.append(job.out.reduction, values[u]);
          }
        }
      }
    }

    Offset previous_key = kNone;
    Totals carried;
    if (threads.group == 0 && tile != chunk_begin) {
      previous_key = tail_keys[previous];
      carried = tails.get(previous);
    }
    __syncthreads();
    tail_keys[threadIdx.x] = key;
    __syncthreads();
    if (threads.group != 0) previous_key = tail_keys[previous];
    const bool continues = previous_key == head_key && head_key != kNone;
    bool joins_earlier = continues && has_one_run;
    if (joins_earlier && threads.group == 0) {
      totals.prepend(carried);
      joins_earlier = false;
    }
    for (uint32_t distance = threads.lanes;; distance *= 2) {
      tails.put(threadIdx.x, totals);
      joins[threadIdx.x] = joins_earlier;
      if (!__syncthreads_or(joins_earlier)) break;
      if (joins_earlier) {
        totals.prepend(tails.get(threadIdx.x - distance));
        joins_earlier = joins[threadIdx.x - distance];
      }
      __syncthreads();
    }
    if (threads.group != 0) carried = tails.get(previous);
    if (!continues) finish(previous_key, carried);
    if (!has_one_run) {
      Totals head = heads.get(threadIdx.x);
      if (continues) head.prepend(carried);
      finish(head_key, head);
    }
    if (threads.group == threads.groups - 1 && chunk_end - tile <= tile_size) finish(key, totals);
  }
}

}  // namespace gpuops::scatter

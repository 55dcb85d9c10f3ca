// Reduces runs of entries with equal keys, and writes each output row once.
//
// A block takes a chunk of the entries and a strip of the columns, and goes through its chunk a
// tile at a time. Each group of lanes walks a few consecutive entries of the tile, and writes the
// runs that lie wholly inside those. A scan across the groups then joins the runs that they share.
// A run that crosses the chunk's edge goes to the partial results instead of the output.
//
// What an entry contributes is left to a policy, so that scatters and graphs share this kernel. A
// `Terms` policy has:
//
//   Reduce, Offset, kColumns   the reduction, the type of keys and places, and how lanes hold a row
//   kIsSingle                  whether rows have one column, so that a group is one lane
//   kBlocksPerMultiprocessor   which limits its registers
//   Batch, kBatch              entries whose rows a lane has in flight together, with their `keys`
//   kTileBatches               how many of those a block holds in shared memory
//   out, key_at(place)         where the results go, and an entry's key
//   Reader                     one thread's access to the arrays, with these methods:
//     read_tile(batches, first, count)   fills the batches; the last entry's key pads the last one
//     fetch(batch)                       what this thread needs of a batch, in registers
//     load(fetched), append(totals, ...) starts a batch's loads, and adds one entry of it
//     target(key)                        the output element at which a key's row starts
//     write(target, totals)              stores this lane's columns of that row
#pragma once

#include "core/divisor.h"
#include "kernels/scatter/columns.cuh"

namespace gpuops::scatter {

template <class Terms>
struct RunJob {
  using Offset = typename Terms::Offset;

  Partials<typename Terms::Reduce::Total> partials;  // Of no chunks if there is just one.
  int64_t width;
  uint32_t lane_bits;
  uint32_t entries_per_group;  // In a tile; a multiple of kBatch.
  Offset entries, entries_per_chunk;
  // Blocks count through the strips that run together, then the chunks, then the other strips.
  Divisor<uint32_t> strips_together, slots, chunks;
  Terms terms;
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

template <class Terms>
__global__ void __launch_bounds__(kBlockThreads, Terms::kBlocksPerMultiprocessor)
    reduce_runs_of_chunk(const __grid_constant__ RunJob<Terms> job) {
  using Offset = typename Terms::Offset;
  using P = Partials<typename Terms::Reduce::Total>;
  using Lane = LaneColumns<typename Terms::Reduce, Terms::kColumns>;
  using Totals = typename Lane::Totals;
  constexpr int kBatch = Terms::kBatch;
  constexpr bool kIsSingle = Terms::kIsSingle;
  constexpr Offset kNone = kOutside<Offset>;

  const LaneGroups threads(kIsSingle ? 0 : job.lane_bits);
  const auto [rest, inner_strip] = job.strips_together.divide(blockIdx.x);
  const auto [outer_strip, slot] = job.slots.divide(rest);
  const auto [batch, chunk] = job.chunks.divide(slot);
  const uint32_t strip = kIsSingle ? 0 : inner_strip + outer_strip;
  const Lane lane(strip, threads, kIsSingle ? 1 : job.width);
  const typename Terms::Reader reader(job.terms, batch, lane);
  const Offset chunk_begin = chunk * job.entries_per_chunk;
  const Offset chunk_end = min(chunk_begin + job.entries_per_chunk, job.entries);

  // The keys of the runs that this chunk shares with the one before and the one after.
  __shared__ Offset shared_keys[2];
  if (threadIdx.x < 2) shared_keys[threadIdx.x] = kNone;
  if (threadIdx.x < 2 && job.partials.chunks > 0) {
    const bool is_end = threadIdx.x == P::kBegun;
    const Offset edge = is_end ? chunk_end : chunk_begin;
    Offset key = edge == 0 || edge == job.entries ? kNone : job.terms.key_at(edge);
    if (key != kNone && key != job.terms.key_at(edge - 1)) key = kNone;
    if (key != kNone && is_end && chunk_begin > 0 && key == job.terms.key_at(chunk_begin - 1))
      key = kNone;
    shared_keys[threadIdx.x] = key;
    if (strip == 0)
      job.partials.target(slot, typename P::Slot(threadIdx.x)) =
          key == kNone ? P::kUnused : reader.target(key);
  }
  const auto finish = [&](Offset key, const Totals& totals) {
    if (key == kNone) return;
    const bool continued = key == shared_keys[P::kContinued];
    if (continued || key == shared_keys[P::kBegun]) {
      lane.write_partial(job.partials.row(slot, continued ? P::kContinued : P::kBegun), totals);
    } else {
      reader.write(reader.target(key), totals);
    }
  };

  // A group's first run may have begun in an earlier group, so it waits in `heads`. Its last run
  // may go on, so it is scanned through `tails`. The last group's tail is carried to the next tile.
  __shared__ Exchange<Totals> heads, tails;
  __shared__ Offset tail_keys[kBlockThreads];
  __shared__ bool joins[kBlockThreads];
  const uint32_t previous = (threadIdx.x - threads.lanes) % kBlockThreads;
  const uint32_t tile_size = job.entries_per_group * threads.groups;
  // The block reads the entries once, instead of each lane of a group reading the same ones.
  __shared__ typename Terms::Batch batches[Terms::kTileBatches];

  for (Offset tile = chunk_begin; tile < chunk_end; tile += tile_size) {
    const uint32_t count = min<Offset>(chunk_end - tile, tile_size);
    reader.read_tile(batches, tile, count);
    __syncthreads();
    const uint32_t begin = threads.group * job.entries_per_group;
    const uint32_t end = min(begin + job.entries_per_group, count);
    const Offset head_key = begin < end ? reader.fetch(batches[begin / kBatch]).keys[0] : kNone;
    Offset key = head_key;
    bool has_one_run = true;
    Totals totals;
    totals.clear();
    for (uint32_t place = begin; place < end; place += kBatch) {
      const auto entries = reader.fetch(batches[place / kBatch]);
      const auto loaded = reader.load(entries);
#pragma unroll
      for (int u = 0; u < kBatch; ++u) {
        if (entries.keys[u] != key) {
          if (has_one_run) {
            heads.put(threadIdx.x, totals);
          } else if (key != kNone) {
            reader.write(reader.target(key), totals);
          }
          has_one_run = false;
          key = entries.keys[u];
          totals.clear();
        }
        reader.append(totals, entries, loaded, u, /*exists=*/place + u < end);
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

inline constexpr int64_t kLeastTermsForTwoWaves = 1 << 29;

// How much there is to reduce.
struct RunSizes {
  int64_t entries, batches, width, outputs;
  Strips strips;
  // If so, each strip has the whole GPU to itself, so that L2 holds only that strip of the rows.
  bool strips_take_turns = false;
};

template <class Terms>
cudaError_t launch_runs(const Terms& terms, const RunSizes& sizes, Scratch scratch,
                        cudaStream_t stream) {
  using Total = typename Terms::Reduce::Total;
  using Offset = typename Terms::Offset;
  const auto [count, batches, width, outputs, strips, strips_take_turns] = sizes;
  // One wave of blocks leaves the fewest partial rows. A large problem can afford two, which keeps
  // a GPU with fewer multiprocessors than the nominal one from ending on a nearly empty wave.
  const int waves = !strips_take_turns && count * batches * width >= kLeastTermsForTwoWaves ? 2 : 1;
  const int64_t blocks = waves * Terms::kBlocksPerMultiprocessor * kNominalMultiprocessors;
  const int64_t groups = strips.groups(), together = strips_take_turns ? 1 : strips.count;
  const int64_t wanted = max<int64_t>(blocks / (together * batches), 1);
  const int64_t allowed =
      clamp<int64_t>(Partials<Total>::most_chunks(scratch, width) / batches, 1, wanted);
  const int64_t step = Terms::kBatch * groups;
  const int64_t per_chunk = max(round_up(ceil_div(count, allowed), step), 4 * step);
  const int64_t chunks = ceil_div(count, per_chunk);
  const int64_t tiles = ceil_div(per_chunk, Terms::kBatch * Terms::kTileBatches);
  const bool has_partials = chunks > 1;

  const RunJob<Terms> job{
      .partials = Partials<Total>::take(scratch, has_partials ? batches * chunks : 0, width),
      .width = width,
      .lane_bits = uint32_t(strips.lane_bits),
      .entries_per_group = uint32_t(round_up(ceil_div(per_chunk, tiles * groups), Terms::kBatch)),
      .entries = Offset(count),
      .entries_per_chunk = Offset(per_chunk),
      .strips_together = Divisor<uint32_t>(together),
      .slots = Divisor<uint32_t>(batches * chunks),
      .chunks = Divisor<uint32_t>(chunks),
      .terms = terms};
  GPUOPS_TRY(launch(reduce_runs_of_chunk<Terms>, {batches * chunks * strips.count}, stream, job));
  if (!has_partials) return cudaSuccess;
  return combine_partials(job.partials, terms.out, outputs, {.groups = 8}, stream);
}

}  // namespace gpuops::scatter

// All tiles have one shape, so a thread works out once where its units lie in shared memory, and
// then moves tile after tile, staging the next while it writes this one.
#include "kernels/layout/tiles.h"

#include "core/dispatch.h"
#include "core/launch.cuh"
#include "core/stage.cuh"
#include "kernels/layout/tile_plan.h"

namespace gpuops::layout {
namespace {

// A tile holds this much for each thread, and may stage half as much again.
constexpr int kBytesPerThread = 64;
constexpr int kResidentBlocks = 2;
// Single bytes have the most addresses to keep, and fewer threads leave each the registers for
// them.
template <int kBytes>
constexpr int kThreadsFor = kBytes == 1 ? 384 : 512;
// Units that a thread has in flight while it rearranges.
constexpr int kBatch = 8;

// Which units a thread rearranges. There are two ways to avoid bank conflicts. A thread may take
// `packed` neighbouring units, and write them as one word. Or each quarter of a warp may start its
// batch `rotation` places later than the one before, so that rows of the same alignment go to
// different banks.
struct Dealing {
  uint32_t threads, packed, rotation;

  GPUOPS_INLINE uint32_t unit(uint32_t thread, int batch, int i) const {
    const uint32_t turn = (i + thread % kWarpSize / 8 * rotation) % kBatch;
    return (batch * kBatch + turn / packed * packed) * threads + thread * packed + i % packed;
  }
};

template <class Offset>
struct TileCopy {
  struct Axis {
    Divisor<uint32_t> tiles;
    Offset step, last_start, in_stride, out_stride;
  };

  struct Origin {
    Offset in, out;
    // Whether the tile before or after writes the vectors that its output lines share with this
    // one.
    bool skips_head, skips_tail;
  };

  Source<Offset> source;
  std::byte* out;
  Offset in_origin;        // Of the first tile's lowest line.
  uint32_t staged_origin;  // Of its first unit, past the start of that line.
  bool overlaps;           // Along axes[0], by a vector.
  uint32_t tiles, rank, units, staged_bytes;
  uint32_t in_line_bytes, out_line_bytes, in_vectors, out_vectors;
  Divisor<uint32_t> vectors_per_in_line, vectors_per_out_line;
  Axis axes[kMaxRank];
  Indexer<uint32_t, 1> staged_units;
  Indexer<Offset, 2> in_lines;  // To the input and to shared memory.
  Indexer<Offset, 1> out_lines;

  __device__ Origin origin_of(uint32_t tile) const {
    Origin origin{in_origin};
#pragma unroll 1
    for (uint32_t i = 0; i < rank; ++i) {
      const auto [rest, coordinate] = axes[i].tiles.divide(tile);
      const Offset start = min<Offset>(coordinate * axes[i].step, axes[i].last_start);
      origin.in += start * axes[i].in_stride;
      origin.out += start * axes[i].out_stride;
      if (i == 0 && overlaps)
        origin.skips_head = start > 0, origin.skips_tail = start < axes[i].last_start;
      tile = rest;
    }
    return origin;
  }

  __device__ void stage(Offset origin, std::byte* staged) const {
    for (uint32_t i = threadIdx.x; i < in_vectors; i += blockDim.x) {
      const auto [line, vector] = vectors_per_in_line.divide(i);
      const auto at = in_lines(line);
      const Offset from = origin + at[0];
      const uint32_t skew = from % kVectorBytes, step = vector * kVectorBytes - skew;
      if (vector * kVectorBytes >= skew + in_line_bytes) continue;
      stage_vector(staged + uint32_t(origin % kVectorBytes + at[1] + step), source,
                   from - skew + vector * kVectorBytes);
    }
    __pipeline_commit();
  }

  __device__ void write(const Origin& origin, const std::byte* arranged) const {
    for (uint32_t i = threadIdx.x; i < out_vectors; i += blockDim.x) {
      const auto [line, vector] = vectors_per_out_line.divide(i);
      const Offset to = origin.out + out_lines(line)[0];
      const int first = vector * kVectorBytes - uint32_t(to % kVectorBytes);
      const int begin = max(-first, 0), end = min<int>(out_line_bytes - first, kVectorBytes);
      if (end <= (origin.skips_tail ? kVectorBytes - 1 : 0) || (origin.skips_head && begin > 0))
        continue;
      const int at = line * out_line_bytes + first, shift = at & (kVectorBytes - 1);
      Pack<kVectorBytes> values = Pack<kVectorBytes>::read(arranged + at - shift);
      if (shift != 0) {
        values = Window<kVectorBytes>{values, values.read(arranged + at - shift + kVectorBytes),
                                      uint32_t(shift)}
                     .aligned();
      }
      values.store_between(out + to + first, begin, end);
    }
  }
};

template <int kBytes, int kPacked, class Offset>
__global__ void __launch_bounds__(kThreadsFor<kBytes>, kResidentBlocks)
    move_tiles(TileCopy<Offset> job, uint32_t rotation) {
  constexpr int kThreads = kThreadsFor<kBytes>, kUnits = kBytesPerThread / kBytes;
  const Dealing dealing{kThreads, kPacked, kPacked * kBytes < 4 ? rotation : 0};
  std::byte* const shared = dynamic_shared_memory();
  // A vector on each side is read, and ignored, with the edges of misaligned lines.
  std::byte* const arranged = shared + job.staged_bytes + kVectorBytes;
  auto origin = job.origin_of(blockIdx.x);
  job.stage(origin.in, shared);

  Pack<kBatch * sizeof(uint16_t)> addresses[kUnits / kBatch];
#pragma unroll
  for (int batch = 0; batch < kUnits / kBatch; ++batch) {
    if (batch * kBatch * kThreads >= job.units) break;
    uint32_t units[kBatch];
    Offsets<uint32_t, 1> at[kBatch];
    for (int i = 0; i < kBatch; ++i)
      units[i] = min(dealing.unit(threadIdx.x, batch, i), job.units - 1);
    job.staged_units(units, at);
    for (int i = 0; i < kBatch; ++i) addresses[batch].set(i, Pack<2>{job.staged_origin + at[i][0]});
  }

  for (uint32_t tile = blockIdx.x; tile < job.tiles; tile += gridDim.x) {
    const std::byte* const staged = shared + uint32_t(origin.in % kVectorBytes);
    __pipeline_wait_prior(0);
    __syncthreads();
#pragma unroll
    for (int batch = 0; batch < kUnits / kBatch; ++batch) {
      if (batch * kBatch * kThreads >= job.units) break;
      Pack<kBytes * kPacked> values[kBatch / kPacked];
      for (int i = 0; i < kBatch; ++i)
        values[i / kPacked].set(
            i % kPacked, Pack<kBytes>::read(staged + addresses[batch].template get<uint16_t>(i)));
      for (int i = 0; i < kBatch; i += kPacked)
        values[i / kPacked].write(arranged + dealing.unit(threadIdx.x, batch, i) * kBytes);
    }
    __syncthreads();
    const auto arranged_origin = origin;
    if (tile + gridDim.x < job.tiles) {
      origin = job.origin_of(tile + gridDim.x);
      job.stage(origin.in, shared);
    }
    job.write(arranged_origin, arranged);
  }
}

template <class Offset>
TileCopy<Offset> describe(const Tile& tile, const Array& x, int64_t offset, const Array& out) {
  Layout<1> staged_units, out_lines;
  Layout<2> in_lines;
  int64_t below_first = 0;
  int in_alignment = kVectorBytes, out_alignment = alignment_of(tile.out_line_bytes);
  for (const TileAxis& axis : tile.axes) {
    staged_units.add({axis.extent, {axis.staged_stride}});
    if (axis.is_in_line) below_first += (axis.extent - 1) * max<int64_t>(-axis.in_stride, 0);
    if (!axis.is_in_line) in_lines.add({axis.extent, {axis.in_stride, axis.staged_stride}});
    if (axis.out_stride >= tile.out_line_bytes) out_lines.add({axis.extent, {axis.out_stride}});
    // What a line's start moves by, from line to line and from tile to tile.
    const auto moves = [&](bool within_tile) {
      return within_tile && axis.extent > 1
                 ? 1
                 : std::gcd(axis.step(), axis.size - axis.extent) * (axis.extent < axis.size);
    };
    in_alignment = min(in_alignment, alignment_of(moves(!axis.is_in_line) * axis.in_stride));
    out_alignment = min(out_alignment, alignment_of(moves(axis.out_stride >= tile.out_line_bytes) *
                                                    axis.out_stride));
  }
  in_alignment = min(in_alignment, alignment_of(offset - below_first));
  const int64_t per_in_line =
      ceil_div(tile.in_line_bytes + kVectorBytes - in_alignment, kVectorBytes);
  const int64_t per_out_line =
      ceil_div(tile.out_line_bytes + kVectorBytes - out_alignment, kVectorBytes);
  TileCopy<Offset> job{.source = Source<Offset>(x),
                       .out = out.data,
                       .in_origin = Offset(offset - below_first),
                       .staged_origin = uint32_t(below_first),
                       .overlaps = std::ranges::any_of(tile.axes, &TileAxis::overlap),
                       .tiles = 1,
                       .rank = 0,
                       .units = uint32_t(tile.units),
                       .staged_bytes = uint32_t(tile.staged_bytes),
                       .in_line_bytes = uint32_t(tile.in_line_bytes),
                       .out_line_bytes = uint32_t(tile.out_line_bytes),
                       .in_vectors = uint32_t(in_lines.count() * per_in_line),
                       .out_vectors = uint32_t(out_lines.count() * per_out_line),
                       .vectors_per_in_line = Divisor<uint32_t>(per_in_line),
                       .vectors_per_out_line = Divisor<uint32_t>(per_out_line),
                       .staged_units = Indexer<uint32_t, 1>(staged_units),
                       .in_lines = Indexer<Offset, 2>(in_lines),
                       .out_lines = Indexer<Offset, 1>(out_lines)};
  for (const TileAxis& axis : walk_order(tile)) {
    const uint32_t tiles = ceil_div(axis.size - axis.overlap, axis.step());
    job.axes[job.rank++] = {Divisor<uint32_t>(tiles), Offset(axis.step()),
                            Offset(axis.size - axis.extent), Offset(axis.in_stride),
                            Offset(axis.out_stride)};
    job.tiles *= tiles;
  }
  return job;
}

// The dealing with which a warp needs the fewest passes through shared memory.
template <class Offset>
Dealing best_dealing(const TileCopy<Offset>& job, uint32_t threads, int unit_bytes) {
  // Counted with the instruction that it takes.
  constexpr double kWriteCost = 2;
  const auto passes = [&](const Dealing& dealing) {
    std::array<uint32_t, kWarpSize> words;
    for (int lane = 0; lane < kWarpSize; ++lane)
      words[lane] = (job.staged_origin + job.staged_units(dealing.unit(lane, 0, 0))[0]) / 4;
    std::ranges::sort(words);
    int reads[kWarpSize] = {};
    std::for_each(words.begin(), std::unique(words.begin(), words.end()),
                  [&](uint32_t word) { ++reads[word % kWarpSize]; });
    return std::ranges::max(reads) + kWriteCost / dealing.packed;
  };
  const uint32_t most_packed = unit_bytes == 1 ? 4 : 1;
  const Dealing choices[] = {
      {threads, most_packed, 0}, {threads, 1, 0}, {threads, 1, 1}, {threads, 1, 2}};
  double costs[std::size(choices)];
  std::ranges::transform(choices, costs, passes);
  return choices[std::ranges::min_element(costs) - costs];
}

}  // namespace

cudaError_t copy_tiles(const Array& x, const Layout<1>& items, int64_t item_bytes, int64_t offset,
                       const Array& out, cudaStream_t stream) {
  int unit_bytes = std::min({alignment_of(item_bytes), alignment_of(offset), kVectorBytes / 2});
  for (int i = 0; i < items.rank(); ++i)
    unit_bytes = min(unit_bytes, alignment_of(items[i].strides[0]));
  std::vector<TileAxis> axes;
  if (item_bytes > unit_bytes) axes.push_back({item_bytes / unit_bytes, unit_bytes, unit_bytes});
  for (int64_t i = 0, stride = item_bytes; i < items.rank(); stride *= items[i++].size) {
    axes.push_back({items[i].size, items[i].strides[0], stride});
  }
  if (axes.size() > kMaxRank) return cudaErrorNotSupported;
  return dispatch_width<kVectorBytes / 2>(unit_bytes, [&]<int kBytes>() {
    constexpr int kThreads = kThreadsFor<kBytes>, kTileBytes = kThreads * kBytesPerThread;
    // Smaller tiles for a copy that would otherwise leave multiprocessors idle.
    const int64_t resident = kResidentBlocks * device_limits().multiprocessors;
    const int64_t tile_bytes =
        clamp<int64_t>(out.bytes() / resident, kThreads * kBatch, kTileBytes);
    const Tile tile = plan_tile(axes, kBytes, tile_bytes / kBytes, kTileBytes * 3 / 2);
    const int64_t shared_bytes =
        tile.staged_bytes + round_up(tile.units, kBatch * kThreads) * kBytes + 2 * kVectorBytes;
    return dispatch_offset({x.bytes(), out.bytes()}, [&]<class Offset>() {
      const auto job = describe<Offset>(tile, x, offset, out);
      const Dealing dealing = kBytes < 4 && job.tiles > resident
                                  ? best_dealing(job, kThreads, kBytes)
                                  : Dealing{kThreads, 1, 0};
      // More waves even out the multiprocessors, but each block must repay finding its addresses.
      // They also keep blocks in step, so that L2 serves the sectors that overlapping tiles share.
      constexpr int kMaxWaves = 16, kMostPacked = kBytes == 1 ? 4 : 1;
      const int min_tiles = job.overlaps || kBytes > 1 ? 3 : 6;
      const int64_t waves =
          clamp<int64_t>(int64_t{job.tiles} * kBytes / (min_tiles * resident), 1, kMaxWaves);
      return launch(dealing.packed > 1 ? move_tiles<kBytes, kMostPacked, Offset>
                                       : move_tiles<kBytes, 1, Offset>,
                    {min<int64_t>(job.tiles, waves * resident), kThreads, shared_bytes}, stream,
                    job, dealing.rotation);
    });
  });
}

}  // namespace gpuops::layout

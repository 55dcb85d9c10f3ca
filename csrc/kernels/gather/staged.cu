// A block copies a few source rows to shared memory and looks a span of columns up in each.
// Random reads cost a few bank conflicts there, against a whole sector each in global memory.
#include <numeric>

#include "core/launch.cuh"
#include "core/stage.cuh"
#include "kernels/gather/strategies.h"

namespace gpuops::gather {
namespace {

// Shorter rows span so few cache lines that L1 serves a warp about as fast.
constexpr int kMinRowBytes = 256;
// Below this, the wait for the copy costs more than the lookups save.
constexpr int kMinOutBytes = 64 * 1024;
constexpr int kCachedTableBytes = 64 * 1024, kCachedRowBytes = 2048;
constexpr int kMaxRowsPerBlock = 64;
constexpr int kMaxThreads = 1024;
// Large rows leave room for few blocks, which then need more threads to fill the multiprocessor.
constexpr int kStagedBytesPerThread = 96;
constexpr int kUnroll = 4;

// A staged row keeps its misalignment, and is followed by one vector of the fill value.
constexpr int64_t staged_bytes(int64_t row_bytes) {
  return round_up(row_bytes, kVectorBytes) + 2 * kVectorBytes;
}

template <class Offset>
struct alignas(16) StagedRow {
  Offset index_at, out_at;  // Of the block's first column, in elements.
  uint32_t address;         // Of position 0, in shared memory.
  uint32_t head;            // Columns before the first aligned vector of the output.
};

template <class Offset>
struct StagedGather {
  Source<Offset> data, index_bytes;
  std::byte* out;
  Indices indices;
  Offset rows, columns;
  uint32_t pitch, fill_position, plain_limit, lane_bits;
  uint32_t rows_per_block, columns_per_block;
  Divisor<uint32_t> column_blocks;
  // A block takes every row_period-th row, so that its rows have one alignment in the output and a
  // thread can use the same indices for all of them.
  Divisor<uint32_t> row_period;
  Pack<kVectorBytes> fill;
  Indexer<Offset, 2> row_origins;
};

// Looks up a vector of indices or of results, whichever is wider.
template <int kBytes, int kIndexBytes>
struct Lookup {
  static constexpr int kElements = kVectorBytes / max(kBytes, kIndexBytes);
  using Index = UnsignedOf<kIndexBytes>;
  using IndexPack = Pack<kElements * kIndexBytes>;
  using Values = Pack<kElements * kBytes>;

  // Whether all lie in [0, limit), and so need no resolving.
  __device__ static bool are_plain(const IndexPack& pack, uint32_t limit) {
    if (kIndexBytes < 4 && limit > Index(~0)) return true;
    std::common_type_t<Index, uint32_t> highest = 0;
#pragma unroll
    for (int i = 0; i < kElements; ++i)
      highest = max<decltype(highest)>(highest, pack.template get<Index>(i));
    return highest < limit;
  }

  __device__ static Values plain(const IndexPack& pack, const std::byte* row) {
    Values values;
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      values.set(i, Pack<kBytes>::read(row + uint32_t(pack.template get<Index>(i)) * kBytes));
    }
    return values;
  }

  __device__ __noinline__ static Values resolved(IndexPack pack, uint32_t row, IndexRange range,
                                                 uint32_t fill_position) {
    Values values;
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      const Index bits = pack.template get<Index>(i);
      const int64_t index =
          range.is_signed ? int64_t{std::make_signed_t<Index>(bits)} : int64_t(bits);
      const uint32_t position = min(range.resolve<uint32_t>(index), fill_position);
      values.set(i, Pack<kBytes>::read(dynamic_shared_memory() + row + position * kBytes));
    }
    return values;
  }
};

template <int kBytes, int kIndexBytes, class Offset>
__global__ void __launch_bounds__(kMaxThreads) gather_staged(StagedGather<Offset> job) {
  using Table = Lookup<kBytes, kIndexBytes>;
  using IndexPack = typename Table::IndexPack;
  constexpr int kElements = Table::kElements, kIndexPackBytes = kElements * kIndexBytes;
  std::byte* const shared = dynamic_shared_memory();
  auto* const staged =
      reinterpret_cast<StagedRow<Offset>*>(shared + job.rows_per_block * job.pitch);
  const auto [lanes, lane, groups, group] = LaneGroups(job.lane_bits);

  const auto [row_block, column_block] = job.column_blocks.divide(blockIdx.x);
  const auto [band, phase] = job.row_period.divide(row_block);
  const uint32_t period = job.row_period.value();
  const Offset first_row = Offset{band} * period * job.rows_per_block + phase;
  if (first_row >= job.rows) return;
  const uint32_t rows = min<Offset>(
      job.rows_per_block, Offset{1} + ((job.rows - first_row - 1) >> (31 - __clz(period))));
  const Offset first_column = Offset{column_block} * job.columns_per_block;
  const uint32_t columns = min<Offset>(job.columns_per_block, job.columns - first_column);

  for (uint32_t k = group; k < rows; k += groups) {
    const Offset row = first_row + k * period;
    const auto origin = job.row_origins(row);
    const uint32_t skew = origin[GatherJob::kData] % kVectorBytes;
    const Offset from = origin[GatherJob::kData] - skew;
    const uint32_t bytes = skew + uint32_t(job.indices.range.size) * kBytes;
    std::byte* const to = shared + k * job.pitch;
    for (uint32_t i = lane * kVectorBytes; i < bytes; i += lanes * kVectorBytes) {
      stage_vector(to + i, job.data, from + i);
    }
    if (lane == 0) {
      const Offset out_at = row * job.columns + first_column;
      const uint32_t head = min<uint32_t>((Offset{0} - out_at) % kElements, columns);
      staged[k] = {origin[GatherJob::kIndex] + first_column, out_at, k * job.pitch + skew, head};
      job.fill.template prefix<kBytes>().write(to + skew + job.fill_position * kBytes);
    }
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();

  for (uint32_t vector = lane; vector < columns / kElements; vector += lanes * kUnroll) {
    IndexPack packs[kUnroll];
    bool are_plain = true;
    Offset loaded = kOutside<Offset>;
    for (uint32_t k = group; k < rows; k += groups) {
      const StagedRow<Offset> row = staged[k];
      const uint32_t first = row.head + vector * kElements, step = lanes * kElements;
      const auto exists = [&](int i) { return first + i * step + kElements <= columns; };
      if (row.index_at + first != loaded) {
        loaded = row.index_at + first;
        const auto offset = [&](int i) { return Offset((loaded + i * step) * kIndexBytes); };
        if (offset(0) % kIndexPackBytes == 0) {
#pragma unroll
          for (int i = 0; i < kUnroll; ++i) {
            packs[i] = exists(i) ? IndexPack::load(job.indices.data + offset(i)) : IndexPack{};
          }
        } else {
#pragma unroll
          for (int i = 0; i < kUnroll; ++i) {
            packs[i] =
                job.index_bytes
                    .template fetch<kIndexPackBytes>(offset(i), 0, exists(i) ? kIndexPackBytes : 0)
                    .template aligned<kIndexBytes>();
          }
        }
        are_plain = true;
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) are_plain &= Table::are_plain(packs[i], job.plain_limit);
      }
      std::byte* const out = job.out + (row.out_at + first) * kBytes;
      if (are_plain) {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
          const auto values = Table::plain(packs[i], shared + row.address);
          if (exists(i)) values.store(out + i * step * kBytes);
        }
      } else {
#pragma unroll
        for (int i = 0; i < kUnroll; ++i) {
          if (!exists(i)) break;
          Table::resolved(packs[i], row.address, job.indices.range, job.fill_position)
              .store(out + i * step * kBytes);
        }
      }
    }
  }

  // The columns before and after a row's whole vectors, one a thread.
  if (job.columns % kElements == 0) return;
  for (uint32_t i = threadIdx.x; i < rows * 2 * kElements; i += blockDim.x) {
    const StagedRow<Offset> row = staged[i / (2 * kElements)];
    const uint32_t edge = i % (2 * kElements);
    const uint32_t column =
        edge < row.head ? edge : edge + (columns - row.head) / kElements * kElements;
    if (column >= columns) continue;
    const auto position =
        job.indices.range.template resolve<uint32_t>(job.indices[row.index_at + column]);
    Pack<kBytes>::read(shared + row.address + min(position, job.fill_position) * kBytes)
        .store(job.out + (row.out_at + column) * kBytes);
  }
}

}  // namespace

bool suits_staging(const GatherJob& job) {
  const auto columns = job.items[0];
  const int64_t row_bytes = job.indices.range.size * job.item_bytes;
  return std::has_single_bit(uint64_t(job.item_bytes)) && job.step_bytes == job.item_bytes &&
         columns.strides == std::array<int64_t, 2>{0, 1} &&
         columns.size * job.item_bytes >= kMinRowBytes && job.out.bytes() >= kMinOutBytes &&
         // One small table stays in L1 anyway, and only narrow items gain from vector stores.
         !(job.items.rank() == 1 && job.item_bytes >= 4 && row_bytes <= kCachedTableBytes) &&
         // Short rows do too, and then only the sectors that are named are read.
         !(job.repeats_indices() && job.item_bytes >= 4 && row_bytes <= kCachedRowBytes) &&
         // Sparse lookups would read less than the copy does.
         columns.size * kSectorBytes >= row_bytes &&
         staged_bytes(row_bytes) + int64_t{sizeof(StagedRow<uint64_t>)} <=
             device_limits().shared_bytes;
}

cudaError_t gather_staged(const GatherJob& job) {
  const int index_bytes = job.indices.dtype.bytes;
  const int64_t columns = job.items[0].size;
  const int64_t elements_per_vector = kVectorBytes / max<int>(job.item_bytes, index_bytes);
  const Layout<2> row_layout = job.items.outer();
  const int64_t rows = row_layout.count();
  const int64_t row_bytes = job.indices.range.size * job.item_bytes,
                pitch = staged_bytes(row_bytes);
  // Bytes that a block stages or writes: few, so that many blocks share a multiprocessor and the
  // copies of some overlap the lookups of others. Misaligned indices cost more, so serve more rows.
  const int64_t most_bytes = (columns % elements_per_vector == 0 ? 16 : 32) * 1024;
  const int64_t spread =
      ceil_div(job.out.bytes(), int64_t{2} * device_limits().multiprocessors + 1);
  const int64_t block_bytes = clamp<int64_t>(spread, kBlockThreads * kVectorBytes, most_bytes);

  // A block writes several times what it stages, unless that would leave multiprocessors idle.
  const int64_t span_bytes = max(block_bytes, min(8 * row_bytes, spread));
  const int64_t span = round_up(ceil_div(columns, ceil_div(columns * job.item_bytes, span_bytes)),
                                elements_per_vector);
  const int64_t column_blocks = ceil_div(columns, span);
  const bool shares_indices = rows > 1 && row_layout[0].strides[GatherJob::kIndex] == 0;
  const int64_t rows_per_block = clamp<int64_t>(block_bytes / max(row_bytes, span * job.item_bytes),
                                                1, min<int64_t>(rows, kMaxRowsPerBlock));
  const int64_t period = shares_indices && rows_per_block > 1
                             ? elements_per_vector / std::gcd(columns, elements_per_vector)
                             : 1;
  const int64_t row_blocks = ceil_div(rows, rows_per_block * period) * period;
  const int threads =
      clamp<int>(std::bit_floor(uint64_t(rows_per_block * pitch / kStagedBytesPerThread)),
                 kBlockThreads, kMaxThreads);
  const int lane_bits = lane_bits_for(ceil_div(span / elements_per_vector, kUnroll), threads);
  const int64_t highest_plain = int64_t{1}
                                << min(8 * index_bytes - job.indices.range.is_signed, 31);

  return job.with_offset([&]<class Offset>() {
    const StagedGather<Offset> staged{
        .data = Source<Offset>(job.data),
        .index_bytes = Source<Offset>(job.index_array),
        .out = job.out.data,
        .indices = job.indices,
        .rows = Offset(rows),
        .columns = Offset(columns),
        .pitch = uint32_t(pitch),
        .fill_position = uint32_t((pitch - kVectorBytes) / job.item_bytes),
        .plain_limit = uint32_t(min(job.indices.range.size, highest_plain)),
        .lane_bits = uint32_t(lane_bits),
        .rows_per_block = uint32_t(rows_per_block),
        .columns_per_block = uint32_t(span),
        .column_blocks = Divisor<uint32_t>(column_blocks),
        .row_period = Divisor<uint32_t>(period),
        .fill = job.fill,
        .row_origins = Indexer<Offset, 2>(row_layout)};
    const Grid grid{row_blocks * column_blocks, threads,
                    rows_per_block * (pitch + int64_t{sizeof(StagedRow<Offset>)})};
    return dispatch_width<kVectorBytes / 2>(job.item_bytes, [&]<int kBytes>() {
      return dispatch_width<8>(index_bytes, [&]<int kIndexBytes>() {
        return launch(gather_staged<kBytes, kIndexBytes, Offset>, grid, job.stream, staged);
      });
    });
  });
}

}  // namespace gpuops::gather

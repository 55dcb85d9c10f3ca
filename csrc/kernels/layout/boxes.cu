// All boxes have one shape, so a thread works out once where its units lie in shared memory, and
// then moves box after box, staging the next while it rearranges this one.
#include "kernels/layout/boxes.h"

#include "core/box.h"
#include "core/dispatch.h"
#include "core/launch.cuh"
#include "core/stage.cuh"

namespace gpuops {
namespace {

constexpr int kBoxBytes = 16 * 1024;
// With two of these and the rearranged box, a block fits in 64 KiB and its addresses in 16 bits.
constexpr int kMaxStagedBytes = 23 * 1024;
constexpr int kBlocksPerMultiprocessor = 3;

template <class Offset>
struct BoxCopy {
  struct Axis {
    Divisor<uint32_t> boxes;
    Offset extent, last_start, in_stride, out_stride;
  };

  Source<Offset> source;
  std::byte* out;
  Offset in_origin;        // Of the first box's lowest run.
  uint32_t staged_origin;  // Of its first unit, past the start of that run.
  uint32_t boxes, rank, units, staged_bytes;
  uint32_t in_run_bytes, out_run_bytes, in_vectors, out_vectors;
  Divisor<uint32_t> vectors_per_in_run, vectors_per_out_run;
  Axis axes[kMaxRank];
  Indexer<uint32_t, 1> staged_units;
  Indexer<Offset, 2> in_runs;  // To the input and to shared memory.
  Indexer<Offset, 1> out_runs;

  // In the input and in the output.
  __device__ Offsets<Offset, 2> origin_of(uint32_t box) const {
    Offsets<Offset, 2> origin{{in_origin, 0}};
#pragma unroll 1
    for (uint32_t i = 0; i < rank; ++i) {
      const auto [rest, coordinate] = axes[i].boxes.divide(box);
      const Offset start = lesser<Offset>(coordinate * axes[i].extent, axes[i].last_start);
      origin.of[0] += start * axes[i].in_stride;
      origin.of[1] += start * axes[i].out_stride;
      box = rest;
    }
    return origin;
  }

  __device__ void stage(Offset origin, std::byte* staged) const {
    for (uint32_t i = threadIdx.x; i < in_vectors; i += kBlockThreads) {
      const auto [run, vector] = vectors_per_in_run.divide(i);
      const auto at = in_runs(run);
      const Offset from = origin + at[0];
      const uint32_t skew = from % kVectorBytes, step = vector * kVectorBytes - skew;
      if (vector * kVectorBytes >= skew + in_run_bytes) continue;
      stage_vector(staged + uint32_t(origin % kVectorBytes + at[1] + step), source, from - skew + vector * kVectorBytes);
    }
    __pipeline_commit();
  }

  __device__ void write(Offset origin, const std::byte* arranged) const {
    for (uint32_t i = threadIdx.x; i < out_vectors; i += kBlockThreads) {
      const auto [run, vector] = vectors_per_out_run.divide(i);
      const Offset to = origin + out_runs(run)[0];
      const int first = vector * kVectorBytes - uint32_t(to % kVectorBytes);
      const int begin = greater(-first, 0), end = lesser<int>(out_run_bytes - first, kVectorBytes);
      if (end <= 0) continue;
      const int at = run * out_run_bytes + first, shift = at & (kVectorBytes - 1);
      Pack<kVectorBytes> values = Pack<kVectorBytes>::read(arranged + at - shift);
      if (shift != 0) {
        values = Window<kVectorBytes>{values, values.read(arranged + at - shift + kVectorBytes), uint32_t(shift)}.aligned();
      }
      values.store_between(out + to + first, begin, end);
    }
  }
};

template <int kBytes, class Offset>
__global__ void __launch_bounds__(kBlockThreads, kBlocksPerMultiprocessor) move_boxes(BoxCopy<Offset> job) {
  constexpr int kUnits = kBoxBytes / kBytes / kBlockThreads, kBatch = 8;
  std::byte* const shared = dynamic_shared_memory();
  // A vector on each side is read, and ignored, with the edges of misaligned runs.
  std::byte* const arranged = shared + 2 * job.staged_bytes + kVectorBytes;
  auto origin = job.origin_of(blockIdx.x);
  job.stage(origin[0], shared);

  Pack<kBatch * sizeof(uint16_t)> addresses[kUnits / kBatch];
#pragma unroll
  for (int batch = 0; batch < kUnits / kBatch; ++batch) {
    if (batch * kBatch * kBlockThreads >= job.units) break;
    uint32_t units[kBatch];
    Offsets<uint32_t, 1> at[kBatch];
    for (int i = 0; i < kBatch; ++i) units[i] = lesser((batch * kBatch + i) * kBlockThreads + threadIdx.x, job.units - 1);
    job.staged_units(units, at);
    for (int i = 0; i < kBatch; ++i) addresses[batch].set(i, Pack<2>{job.staged_origin + at[i][0]});
  }

  uint32_t buffer = 0;
  for (uint32_t box = blockIdx.x; box < job.boxes; box += gridDim.x) {
    const std::byte* const staged = shared + buffer + uint32_t(origin[0] % kVectorBytes);
    const Offset out_origin = origin[1];
    buffer = job.staged_bytes - buffer;
    if (box + gridDim.x < job.boxes) {
      origin = job.origin_of(box + gridDim.x);
      job.stage(origin[0], shared + buffer);
      __pipeline_wait_prior(1);
    } else {
      __pipeline_wait_prior(0);
    }
    __syncthreads();
#pragma unroll
    for (int batch = 0; batch < kUnits / kBatch; ++batch) {
      if (batch * kBatch * kBlockThreads >= job.units) break;
      Pack<kBytes> values[kBatch];
      for (int i = 0; i < kBatch; ++i) values[i] = Pack<kBytes>::read(staged + addresses[batch].template get<uint16_t>(i));
      for (int i = 0; i < kBatch; ++i) values[i].write(arranged + ((batch * kBatch + i) * kBlockThreads + threadIdx.x) * kBytes);
    }
    __syncthreads();
    job.write(out_origin, arranged);
  }
}

template <class Offset>
BoxCopy<Offset> describe(const Box& box, const Array& x, int64_t offset, const Array& out) {
  Layout<1> staged_units, out_runs;
  Layout<2> in_runs;
  int64_t below_first = 0;
  int in_alignment = kVectorBytes, out_alignment = alignment_of(box.out_run_bytes);
  for (const BoxAxis& axis : box.axes) {
    staged_units.add({axis.extent, {axis.staged_stride}});
    if (axis.is_in_run) below_first += (axis.extent - 1) * greater<int64_t>(-axis.in_stride, 0);
    if (!axis.is_in_run) in_runs.add({axis.extent, {axis.in_stride, axis.staged_stride}});
    if (axis.out_stride >= box.out_run_bytes) out_runs.add({axis.extent, {axis.out_stride}});
    // What a run's start moves by, from run to run and from box to box.
    const auto moves = [&](bool within_box) { return within_box && axis.extent > 1 ? 1 : axis.extent < axis.size ? std::gcd(axis.extent, axis.size) : 0; };
    in_alignment = lesser(in_alignment, alignment_of(moves(!axis.is_in_run) * axis.in_stride));
    out_alignment = lesser(out_alignment, alignment_of(moves(axis.out_stride >= box.out_run_bytes) * axis.out_stride));
  }
  in_alignment = lesser(in_alignment, alignment_of(offset - below_first));
  const int64_t per_in_run = ceil_div(box.in_run_bytes + kVectorBytes - in_alignment, kVectorBytes);
  const int64_t per_out_run = ceil_div(box.out_run_bytes + kVectorBytes - out_alignment, kVectorBytes);
  BoxCopy<Offset> job{.source = Source<Offset>(x),
                      .out = out.data,
                      .in_origin = Offset(offset - below_first),
                      .staged_origin = uint32_t(below_first),
                      .boxes = 1,
                      .rank = 0,
                      .units = uint32_t(box.units),
                      .staged_bytes = uint32_t(box.staged_bytes),
                      .in_run_bytes = uint32_t(box.in_run_bytes),
                      .out_run_bytes = uint32_t(box.out_run_bytes),
                      .in_vectors = uint32_t(in_runs.count() * per_in_run),
                      .out_vectors = uint32_t(out_runs.count() * per_out_run),
                      .vectors_per_in_run = Divisor<uint32_t>(per_in_run),
                      .vectors_per_out_run = Divisor<uint32_t>(per_out_run),
                      .staged_units = Indexer<uint32_t, 1>(staged_units),
                      .in_runs = Indexer<Offset, 2>(in_runs),
                      .out_runs = Indexer<Offset, 1>(out_runs)};
  for (const BoxAxis& axis : box.axes) {
    if (axis.extent == axis.size) continue;
    const uint32_t boxes = ceil_div(axis.size, axis.extent);
    job.axes[job.rank++] = {Divisor<uint32_t>(boxes), Offset(axis.extent), Offset(axis.size - axis.extent), Offset(axis.in_stride), Offset(axis.out_stride)};
    job.boxes *= boxes;
  }
  return job;
}

}  // namespace

cudaError_t copy_boxes(const Array& x, const Layout<1>& items, int64_t item_bytes, int64_t offset, const Array& out, cudaStream_t stream) {
  int unit_bytes = std::min({alignment_of(item_bytes), alignment_of(offset), kVectorBytes / 2});
  for (int i = 0; i < items.rank(); ++i) unit_bytes = lesser(unit_bytes, alignment_of(items[i].strides[0]));
  std::vector<BoxAxis> axes;
  if (item_bytes > unit_bytes) axes.push_back({item_bytes / unit_bytes, unit_bytes, unit_bytes});
  for (int64_t i = 0, stride = item_bytes; i < items.rank(); stride *= items[i++].size) {
    axes.push_back({items[i].size, items[i].strides[0], stride});
  }
  if (axes.size() > kMaxRank) return cudaErrorNotSupported;
  // Smaller boxes for a copy that would otherwise leave multiprocessors idle.
  const int64_t resident = tune("BR", kBlocksPerMultiprocessor) * multiprocessor_count();
  const int64_t box_bytes = clamp<int64_t>(std::bit_floor(uint64_t(out.bytes() / greater<int64_t>(resident, 1))), kBoxBytes / 8, tune("BX", kBoxBytes));
  const Box box = plan_box(axes, unit_bytes, box_bytes / unit_bytes, kMaxStagedBytes);
  const int64_t shared_bytes = 2 * box.staged_bytes + round_up(box.units, 8 * kBlockThreads) * unit_bytes + 2 * kVectorBytes;
  return dispatch_offset({x.bytes(), out.bytes()}, [&]<class Offset>() {
    const auto job = describe<Offset>(box, x, offset, out);
    return dispatch_width<kVectorBytes / 2>(unit_bytes, [&]<int kBytes>() {
      return launch(move_boxes<kBytes, Offset>, {lesser<int64_t>(job.boxes, greater<int64_t>(resident, 1)), kBlockThreads, shared_bytes}, stream, job);
    });
  });
}

}  // namespace gpuops

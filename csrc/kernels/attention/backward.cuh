// Runs the backward pass a slab at a time. Writing the scores once and reading them back takes 8
// products, where recomputing them for each gradient's owner would take 14.
#pragma once

#include "kernels/attention/input_gradients.cuh"
#include "kernels/attention/score_gradients.cuh"

namespace gpuops {

// Into how many parts to cut each strip's `tiles`, so that the last wave of blocks is full too.
inline int parts_per_strip(int64_t strips, int tiles, int resident_blocks) {
  constexpr int kTilesToStart = 3, kMostParts = 16;
  const auto time = [&](int parts) {
    return ceil_div(strips * parts, resident_blocks) * (ceil_div(tiles, parts) + kTilesToStart);
  };
  int best = 1;
  for (int parts = 2; parts <= lesser(tiles, kMostParts); ++parts) {
    if (time(parts) < time(best)) best = parts;
  }
  return best;
}

template <class Mma>
cudaError_t run_slab(const AttentionJob& job, const GradientJob& gradients, cudaStream_t stream) {
  const Slab& slab = gradients.slab;
  const int strips = slab.strips.size(), tiles = slab.columns / kSlabTile;
  const int parts =
      parts_per_strip(strips, tiles, Mma::kResidentBlocks * job.device.multiprocessors);
  typename Mma::Sources sources;
  GPUOPS_TRY(sources.describe(job));
  GPUOPS_TRY(launch(write_score_gradients<Mma>,
                    {int64_t{strips} * parts, kBlockThreads,
                     KeyWalk<Mma, kStripRows, Mma::kFewestKeys>::kSharedBytes},
                    stream, job, sources, slab, Divisor<uint32_t>(parts),
                    ceil_div(tiles, parts) * kSlabTile));
  const int64_t blocks = int64_t{gradients.distance_blocks} + strips + 2 * gradients.key_blocks;
  return launch(sum_input_gradients<Mma>,
                {blocks, kBlockThreads, gradients.stages * ProductStage<Mma::kSize>::kBytes},
                stream, job, gradients);
}

template <class Mma>
cudaError_t run_backward(const AttentionJob& job, const AttentionGradients& to, int columns,
                         Scratch scratch, cudaStream_t stream) {
  using Stage = ProductStage<Mma::kSize>;
  const int heads = job.heads.value(), per_element = heads * job.strips_per_head.value();
  const int64_t distances = to.distances.shape[2], groups = to.distances.shape.leading(4).count();
  GradientJob gradients{
      .query = {to.query, heads},
      .key = {to.key, heads},
      .value = {to.value, heads},
      .distances = {to.distances, heads},
      .content_bias = {to.content_bias, heads},
      .position_bias = {to.position_bias, heads},
      .reachable = Range{0, int(distances)} + to.first_distance,
      .copies = Divisor<uint32_t>(to.distances.shape[3]),
      .elements_per_group = Divisor<uint32_t>(job.strips / per_element / groups),
      .key_tiles = Divisor<uint32_t>(greater(ceil_div(job.key.rows, kStripRows), 1)),
      .distance_tiles = Divisor<uint32_t>(ceil_div(distances, kStripRows)),
      .stages = clamp(job.device.shared_bytes / Stage::kBytes, Stage::kFewest, Stage::kMost),
      .slab = {.columns = columns, .size = Mma::kSize}};

  // A slab holds whole key heads, or else a part of one.
  const int64_t strip_bytes = gradients.slab.strip_bytes();
  const int64_t per_key_head = per_element / job.key.heads, key_heads = job.strips / per_key_head;
  const int64_t carried_bytes = int64_t{2} * job.key.rows * Mma::kSize * sizeof(float);
  if (scratch.bytes_left() < per_key_head * strip_bytes)
    gradients.carried = scratch.take<std::byte>(carried_bytes);
  const int64_t room = scratch.bytes_left() / strip_bytes;
  if (room < 1) return kScratchTooSmall;
  gradients.slab.data = scratch.take<std::byte>(room * strip_bytes);
  const auto evenly = [](int64_t count, int64_t most) {
    return ceil_div(count, ceil_div(count, most));
  };
  const int64_t heads_at_once = evenly(key_heads, greater<int64_t>(room / per_key_head, 1));
  const int64_t strips_at_once = evenly(heads_at_once * per_key_head, room);

  GPUOPS_TRY(cudaMemsetAsync(to.distances.data, 0, to.distances.bytes(), stream));
  for (int64_t first = 0; first < key_heads; first += heads_at_once) {
    const int64_t count = lesser(heads_at_once, key_heads - first),
                  end = (first + count) * per_key_head;
    gradients.first_key_head = first;
    gradients.key_blocks = count * gradients.key_tiles.value();
    const int64_t per_group = job.strips / groups;
    gradients.first_group = first * per_key_head / per_group;
    const int64_t distance_blocks = (ceil_div(end, per_group) - gradients.first_group) *
                                    job.positions.heads * gradients.copies.value() *
                                    gradients.distance_tiles.value();
    if (distance_blocks > INT_MAX) return cudaErrorInvalidConfiguration;
    gradients.distance_blocks = distance_blocks;
    if (gradients.carried) GPUOPS_TRY(cudaMemsetAsync(gradients.carried, 0, carried_bytes, stream));
    for (int64_t strip = first * per_key_head; strip < end; strip += strips_at_once) {
      gradients.slab.strips = {int(strip), int(lesser(strip + strips_at_once, end))};
      gradients.completes_keys = gradients.slab.strips.end == end;
      GPUOPS_TRY(run_slab<Mma>(job, gradients, stream));
    }
  }
  return cudaSuccess;
}

}  // namespace gpuops

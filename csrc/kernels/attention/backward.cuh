// Launches the backward pass, two kernels for each slab. Writing P and dS once and reading them
// back takes 8 matrix products, where recomputing them for each gradient would take 14.
#pragma once

#include "kernels/attention/input_gradients.cuh"
#include "kernels/attention/score_gradients.cuh"

namespace gpuops::attention {

// Into how many parts to cut each query tile's `steps`, so that the last wave of blocks is full
// too.
inline int parts_per_tile(int64_t tiles, int steps, int resident_blocks) {
  constexpr int kStepsToStart = 3;  // What a block's start costs.
  constexpr int kMostParts = 16;
  const auto time = [&](int parts) {
    return ceil_div(tiles * parts, resident_blocks) * (ceil_div(steps, parts) + kStepsToStart);
  };
  int best = 1;
  for (int parts = 2; parts <= min(steps, kMostParts); ++parts) {
    if (time(parts) < time(best)) best = parts;
  }
  return best;
}

template <class Mma, class Position>
cudaError_t launch_slab(const Job& job, const GradientJob& gradients, cudaStream_t stream) {
  const Slab& slab = gradients.slab;
  const int tiles = slab.tiles.size(), steps = slab.columns / kStepColumns;
  const int parts = parts_per_tile(tiles, steps, Mma::kResidentBlocks * job.device.multiprocessors);
  typename Mma::Maps maps;
  GPUOPS_TRY(maps.describe(job));
  GPUOPS_TRY(launch(
      write_score_gradients<Mma, Position>,
      {int64_t{tiles} * parts, kBlockThreads, BackwardWalk<Mma, Position>::kSharedBytes}, stream,
      job, maps, slab, Divisor<uint32_t>(parts), ceil_div(steps, parts) * kStepColumns));
  const int64_t blocks = int64_t{gradients.distance_blocks} + tiles + 2 * gradients.key_blocks;
  return launch(sum_input_gradients<Mma, Position>,
                {blocks, kBlockThreads, gradients.stages * ProductStage<Mma::kSize>::kBytes},
                stream, job, gradients);
}

template <class Mma, class Position>
cudaError_t launch_backward(const Job& job, const Backward& backward, Scratch scratch,
                            cudaStream_t stream) {
  using Stage = ProductStage<Mma::kSize>;
  const Sizes& sizes = job.sizes;
  const SlabPlan& slabs = backward.slabs;
  const Array& by_distance = backward.gradients[kPositions];
  const int64_t distances = by_distance.shape[2], groups = by_distance.shape.leading(4).count();
  GradientJob gradients{
      .distances = Range{0, int(distances)} + backward.first_distance,
      .copies = Divisor<uint32_t>(by_distance.shape[3]),
      .elements_per_group = Divisor<uint32_t>(sizes.batch / groups),
      .key_tiles = Divisor<uint32_t>(max(ceil_div(sizes.keys, kBlockRows), 1)),
      .distance_tiles = Divisor<uint32_t>(ceil_div(distances, kBlockRows)),
      .stages = clamp(job.device.shared_bytes / Stage::kBytes, Stage::kFewest, Stage::kMost),
      .slab = {.columns = backward.columns, .head_size = Mma::kSize}};
  for (int i = 0; i < kGradients; ++i) gradients.of[i] = Heads(backward.gradients[i], sizes.heads);
  if (slabs.carries) gradients.carried = scratch.take<std::byte>(sizes.carried_bytes());
  gradients.slab.data =
      scratch.take<std::byte>(slabs.tiles * saved_tile_bytes(backward.columns, Mma::kSize));

  GPUOPS_TRY(cudaMemsetAsync(by_distance.data, 0, by_distance.bytes(), stream));
  const int64_t key_heads = sizes.batch * sizes.key_heads,
                per_key_head = sizes.tiles_per_key_head();
  const int64_t per_group = job.query_tiles / groups;
  for (int64_t first = 0; first < key_heads; first += slabs.key_heads) {
    const int64_t count = min(slabs.key_heads, key_heads - first);
    const int64_t begin = first * per_key_head, end = (first + count) * per_key_head;
    gradients.first_key_head = first;
    gradients.key_blocks = count * gradients.key_tiles.value();
    gradients.first_group = begin / per_group;
    const int64_t distance_blocks = (ceil_div(end, per_group) - gradients.first_group) *
                                    sizes.position_heads * gradients.copies.value() *
                                    gradients.distance_tiles.value();
    if (distance_blocks > INT_MAX) return cudaErrorInvalidConfiguration;
    gradients.distance_blocks = distance_blocks;
    if (slabs.carries)
      GPUOPS_TRY(cudaMemsetAsync(gradients.carried, 0, sizes.carried_bytes(), stream));
    for (int64_t tile = begin; tile < end; tile += slabs.tiles) {
      gradients.slab.tiles = {int(tile), int(min(tile + slabs.tiles, end))};
      gradients.completes_keys = gradients.slab.tiles.end == end;
      GPUOPS_TRY(launch_slab<Mma, Position>(job, gradients, stream));
    }
  }
  return cudaSuccess;
}

}  // namespace gpuops::attention

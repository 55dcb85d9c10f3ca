#include "kernels/attention/plan.h"

#include "core/scratch.h"

namespace gpuops::attention {
namespace {

constexpr struct {
  // A slab may take this much memory.
  int64_t slab_bytes = 480 << 20;
  // But it has at least this many query tiles. With fewer, the queries' gradient would keep too
  // few blocks busy.
  int64_t least_slab_tiles = 48;
  // The positions' gradient gets enough copies to have about this many blocks.
  int64_t distance_blocks = 160;
} kTuning;

Range reachable_distances(const Sizes& sizes, const Reach& reach) {
  const Range seen = reach.distances() & Range{1 - sizes.queries, sizes.keys};
  const int first = seen.begin & -8;
  return {first, max(seen.end, first + 1)};
}

// The size of the fewest equal parts of `count` that are at most `most` each.
int64_t even_part(int64_t count, int64_t most) { return ceil_div(count, ceil_div(count, most)); }

}  // namespace

BackwardPlan plan_backward(const Sizes& sizes, const Reach& reach,
                           std::optional<int64_t> most_slab_tiles) {
  const Range distances = reachable_distances(sizes, reach);
  // A tile's queries are kBlockRows apart, and its first key may lie anywhere in a step.
  const int reached = round_up(distances.size() + kBlockRows, kStepColumns) + kStepColumns;
  const int columns = min(reached, round_up(max(sizes.keys, 1), kStepColumns));
  const int64_t tile_bytes = saved_tile_bytes(columns, compiled_head_size(sizes.head_size));
  const int64_t room =
      most_slab_tiles.value_or(max(kTuning.slab_bytes / tile_bytes, kTuning.least_slab_tiles));

  const int64_t heads_in_slab = min<int64_t>(room / sizes.tiles_per_head(), sizes.heads);
  const int64_t position_heads_in_slab =
      max<int64_t>(heads_in_slab * sizes.position_heads / sizes.heads, 1);
  const int64_t blocks_per_copy = ceil_div(distances.size(), kBlockRows) * position_heads_in_slab;
  const int64_t copies =
      min(ceil_div(kTuning.distance_blocks, blocks_per_copy), sizes.batch * sizes.tiles_per_head());
  return {.distances = distances,
          .copies = int(copies),
          .columns = columns,
          .slab_tiles = min(room, sizes.batch * sizes.heads * sizes.tiles_per_head()),
          .tile_bytes = tile_bytes,
          .carried_bytes = room < sizes.tiles_per_key_head() ? sizes.carried_bytes() : 0};
}

std::optional<SlabPlan> plan_slabs(const Sizes& sizes, int columns, int64_t scratch_bytes) {
  const int64_t tile_bytes = saved_tile_bytes(columns, compiled_head_size(sizes.head_size));
  const int64_t per_key_head = sizes.tiles_per_key_head();
  const bool carries = scratch_bytes < per_key_head * tile_bytes;
  const int64_t carried_bytes = carries ? round_up(sizes.carried_bytes(), Scratch::kAlignment) : 0;
  const int64_t room = (scratch_bytes - carried_bytes) / tile_bytes;
  if (room < 1) return {};
  const int64_t key_heads =
      even_part(sizes.batch * sizes.key_heads, max<int64_t>(room / per_key_head, 1));
  return SlabPlan{carries, key_heads, even_part(key_heads * per_key_head, room)};
}

}  // namespace gpuops::attention

// A pipelined product of a slab's scores, read in one of four ways, with rows of a head.
#pragma once

#include "kernels/attention/shared_tile.cuh"
#include "kernels/attention/slab.cuh"

namespace gpuops::attention {

// Each step multiplies 128 x 64 scores by 64 rows. The 128 are keys if kTransposes, and otherwise
// queries. If kShears, query i's scores are read from i columns further on, so that each column
// holds one distance.
template <bool kTransposes, bool kShears>
struct ScoreTile {
  static constexpr int kRows = kTransposes ? kStepColumns : kBlockRows;
  static constexpr int kColumns = kTransposes ? kBlockRows : kStepColumns;
  // cp.async is slow to split an 8 x 8 block, so the copy shears by whole blocks. What is left, a
  // shift of up to 7 columns, is done by `load`, which needs one more block in each row of blocks.
  static constexpr int kBlocks = kColumns / 8, kPitch = (kBlocks + 1) * Scores::kBlockBytes;

  __device__ static uint32_t offset(uint32_t row, uint32_t column) {
    return row / 8 * kPitch + column / 8 * Scores::kBlockBytes + row % 8 * kVectorBytes +
           column % 8 * 2;
  }

  // Collective. `first_column` is a key, and a multiple of 8.
  __device__ static void stage(uint32_t tile, const Scores& scores, const Extent& extent,
                               int first_row, int first_column) {
    constexpr int kBlocksAtOnce = kBlockThreads / 8;
    const int row = threadIdx.x % 8, slot = threadIdx.x / 8;
    const auto copy = [&](int row_block, int block) {
      const int column_block =
          (first_column - extent.columns.begin) / 8 + block + kShears * row_block;
      ptx::copy_or_clear(
          tile + row_block * kPitch + block * Scores::kBlockBytes + row * kVectorBytes,
          scores.block(first_row / 8 + row_block, column_block) + row * kVectorBytes,
          first_row + 8 * row_block < extent.rows &&
              uint32_t(column_block) < extent.columns.size() / 8u);
    };
#pragma unroll
    for (int i = 0; i < kRows / 8; i += kBlocksAtOnce / kBlocks)
      copy(i + slot / kBlocks, slot % kBlocks);
    if (kShears && slot < kRows / 8) copy(slot, kBlocks);
  }

  __device__ static Operand<kStepColumns> load(uint32_t tile, int warp) {
    // Between the blocks of the operand's columns, and between its halves.
    constexpr int kBlockStep = kTransposes ? kPitch : Scores::kBlockBytes;
    constexpr int kHalfStep = kTransposes ? Scores::kBlockBytes : kPitch;
    const uint32_t first = tile + 2 * warp * kHalfStep;
    Operand<kStepColumns> operand;
    if constexpr (kShears) {
      for_each_pair<kStepColumns>([&](int block, int half) {
        uint32_t pair[2];
        for (int i = 0; i < 2; ++i) {
          const uint32_t own =
              offset(kTransposes ? lane_column() + i : lane_row(), lane_row() + lane_column() + i);
          pair[i] = ptx::shared_pointer<uint16_t>(first +
                                                  own)[(block * kBlockStep + half * kHalfStep) / 2];
        }
        operand.at[block][half] = pick_bytes(pair[0], pair[1], 0x5410);
      });
    } else {
      const int lane = lane_id();
      const uint32_t own = lane / 16 * kBlockStep + lane / 8 % 2 * kHalfStep + offset(lane % 8, 0);
#pragma unroll
      for (int block = 0; block < kStepColumns / 8; block += 2) {
        uint32_t words[4];
        ptx::load_matrices<kTransposes>(words, first + own + block * kBlockStep);
        for (int i = 0; i < 4; ++i) operand.at[block + i / 2][i % 2] = words[i];
      }
    }
    return operand;
  }
};

template <int kSize>
struct ProductStage {
  static constexpr int kRowsBytes = kStepColumns * SharedTile<kSize>::kRowBytes;
  static constexpr int kBytes = kRowsBytes + kBlockRows / 8 * ScoreTile<false, false>::kPitch;
  static_assert(kBytes % kSwizzleBytes == 0, "each stage's rows must be aligned for the swizzle");
  static constexpr int kFewest = 2, kMost = 3;
};

// Collective. `start_step(scores tile, rows tile)` starts the next step's loads, and returns false
// once there are no more steps. `observe` sees each step's scores. Returns whether there was any
// step.
template <class Mma, class Form, class StartStep, class Observe>
__device__ __forceinline__ bool accumulate_products(Accumulators<Mma::kSize>& sums, int stages,
                                                    bool is_needed, StartStep start_step,
                                                    Observe observe) {
  using Stage = ProductStage<Mma::kSize>;
  const uint32_t first = ptx::shared_base(), last = first + (stages - 1) * Stage::kBytes;
  const auto after = [&](uint32_t stage) { return stage == last ? first : stage + Stage::kBytes; };
  const int warp = warp_id();
  uint32_t filled = first, used = first;
  int started = 0;
  // The first rounds only fill the pipeline.
  for (int step = 1 - stages; step < started; ++step) {
    if (step >= 0) {
      stages == Stage::kMost ? __pipeline_wait_prior(Stage::kMost - 2) : __pipeline_wait_prior(0);
      Mma::publish();
      __syncthreads();
    }
    started += start_step(filled + Stage::kRowsBytes, filled);
    __pipeline_commit();
    filled = after(filled);
    if (step < 0) continue;
    if (is_needed) {
      Operand<kStepColumns> scores = Form::load(used + Stage::kRowsBytes, warp);
      observe(scores);
      Mma::combine(sums, scores, used);
    }
    used = after(used);
  }
  return started > 0;
}

}  // namespace gpuops::attention

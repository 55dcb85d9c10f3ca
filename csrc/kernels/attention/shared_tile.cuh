// Rows of a head in shared memory, swizzled so that both ldmatrix and wgmma read them at full rate.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "kernels/attention/fragments.cuh"
#include "kernels/attention/instructions.cuh"

namespace gpuops::attention {

// A panel is kPanelRows rows of 64 columns. In a panel, row r keeps its 16-byte block b at place
// (b ^ r) % 8.
inline constexpr int kPanelColumns = 64;
inline constexpr int kSwizzleBytes = 1024;  // The pattern's period, to which tiles are aligned.
inline constexpr int kTmaRows = 64;         // Of the panels that TMA copies.

template <int kSize, int kPanelRows = 8>
struct SharedTile {
  static_assert(kSize % kPanelColumns == 0 && kPanelRows % 8 == 0, "a tile is whole panels");
  static constexpr int kRowBytes = 2 * kSize, kPanelBytes = kPanelRows * 2 * kPanelColumns;

  __device__ static uint32_t offset(int row, int block) {
    return row / kPanelRows * kPanelRows * kRowBytes + block / 8 * kPanelBytes +
           row % kPanelRows * 2 * kPanelColumns + (block ^ row) % 8 * kVectorBytes;
  }

  // From the address of block 0 or 1 of a row, that of the block `2 * pair` further on.
  __device__ static uint32_t advance(uint32_t address, int pair) {
    return (address ^ pair % 4 * 2 * kVectorBytes) + pair / 4 * kPanelBytes;
  }

  // Collective: starts copying kRows rows. Those that are not `present` become zeros, unread.
  template <int kRows>
  __device__ static void stage(uint32_t tile, const Rows& rows, int first_row, Range present) {
    constexpr int kBlocks = kSize / 8, kRowsAtOnce = kBlockThreads / kBlocks;
    const int row = threadIdx.x / kBlocks, block = threadIdx.x % kBlocks;
    const uint32_t count = block < rows.blocks ? present.size() : 0;
#pragma unroll
    for (int i = 0; i < kRows; i += kRowsAtOnce) {
      ptx::copy_or_clear(tile + offset(row, block) + offset(i, 0),
                         rows.block(first_row + row + i, block),
                         uint32_t(first_row + row + i - present.begin) < count);
    }
  }
};

// Adds each row's sum to both of its entries in `totals`.
template <class Element, int kColumns>
__device__ __forceinline__ void add_row_sums(float (&totals)[2][2], const Operand<kColumns>& rows) {
  const uint32_t ones = narrow<Element>(1, 1);
#pragma unroll
  for (int block = 0; block < kColumns / 8; block += 2)
    ptx::mma<Element>(totals, rows.at + block, ones, ones);
}

}  // namespace gpuops::attention

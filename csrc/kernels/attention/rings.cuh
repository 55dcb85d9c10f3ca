// The positions, keys and values of a strip's current steps, in shared memory.
#pragma once

#include "kernels/attention/attention.h"
#include "kernels/attention/tile.cuh"

namespace gpuops {

// A step takes kKeys keys, and loads run kAhead steps before it.
template <int kSize, int kQueries, int kKeys, int kAhead>
class Rings {
  static constexpr int kRowBytes = Tile<kSize>::kRowBytes;
  static constexpr int kKeyRows = (kAhead + 1) * kKeys;
  // The strip's last query needs positions that its first needed kQueries keys ago.
  static constexpr int kPositionRows = kQueries + kKeyRows;
  // Some warps are still using a step's values when the others start the next.
  static constexpr int kValueRows = kKeyRows + kKeys;

 public:
  static constexpr int kBytes = (kPositionRows + kKeyRows + kValueRows) * kRowBytes;

  struct Source {
    Rows rows;
    Range present;  // Other rows are not read, and count as zeros.
  };

  // Collective: starts loading. The strip's first query pairs key j with position j + to_position.
  __device__ Rings(Source keys, Rows values, Source positions, int to_position, Range columns)
      : keys_(keys),
        values_(values),
        positions_(positions),
        to_position_(to_position),
        columns_(columns),
        // Through a shuffle, or the compiler would derive it again at each use.
        base_(__shfl_sync(kFullWarp, ptx::shared_base(), 0)) {
    if (columns.is_empty() || !loads()) return;
    Tile<kSize>::template stage<kQueries>(
        base_, positions.rows, columns.begin + to_position - kQueries, positions.present);
#pragma unroll
    for (int steps = 0; steps < kAhead; ++steps) start_loading(steps);
  }

  // The keys from the current step on.
  __device__ Range columns() const { return columns_; }

  // Row 0 is the first query's position for the step's first key; from -kQueries on.
  __device__ uint32_t positions(int row) const {
    return address(0, position_ + kQueries + row, kPositionRows);
  }
  __device__ uint32_t keys(int row = 0) const {
    return address(kPositionRows, key_ + row, kKeyRows);
  }
  __device__ uint32_t values(int row = 0) const {
    return address(kPositionRows + kKeyRows, value_ + row, kValueRows);
  }

  // Collective, once in each step, after the barrier at which all warps have that step's rows.
  __device__ void start_loading(int steps_ahead = kAhead) const {
    const int row = steps_ahead * kKeys, first = columns_.begin + row;
    if (first < columns_.end && loads()) {
      Tile<kSize>::template stage<kKeys>(positions(row), positions_.rows, first + to_position_,
                                         positions_.present);
      Tile<kSize>::template stage<kKeys>(keys(row), keys_.rows, first, keys_.present);
      Tile<kSize>::template stage<kKeys>(values(row), values_, first, keys_.present);
    }
    __pipeline_commit();
  }

  __device__ static void finish_oldest_load() { __pipeline_wait_prior(kAhead - 1); }

  __device__ void advance() {
    columns_.begin += kKeys;
    position_ = wrap(position_ + kKeys, kPositionRows);
    key_ = wrap(key_ + kKeys, kKeyRows);
    value_ = wrap(value_ + kKeys, kValueRows);
  }

 private:
  __device__ static bool loads() { return kQueries == kStripRows || threadIdx.x < kBlockThreads; }
  __device__ static int wrap(int row, int rows) { return row < rows ? row : row - rows; }

  __device__ uint32_t address(int ring, int row, int rows) const {
    return base_ + (ring + wrap(row, rows)) * kRowBytes;
  }

  const Source keys_;
  const Rows values_;
  const Source positions_;
  const int to_position_;
  Range columns_;
  const uint32_t base_;
  int position_ = 0, key_ = 0, value_ = 0;
};

}  // namespace gpuops

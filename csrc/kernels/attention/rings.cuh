// Where the positions, keys and values of a strip's current steps lie in shared memory.
//
// Each path derives a class that fills them. It adds `begin`, and three calls for every step, all
// collective: `acquire` waits for the step's rows, `refill` starts loading a later step's, and
// `release` follows its logits. A step's values stay until the next step is released.
#pragma once

#include "kernels/attention/job.cuh"
#include "kernels/attention/tile.cuh"

namespace gpuops {

// What a strip reads.
struct Walk {
  AttentionJob::Elements at;
  uint32_t head;
  Range columns;    // The keys to walk, in whole steps.
  Range present;    // Other keys may hold anything.
  int to_position;  // The strip's first query pairs key j with position j + to_position.
};

// A step takes kKeys keys, and there is room for kSteps.
template <int kSize, int kQueries, int kKeys, int kSteps>
class Rings {
  static constexpr int kRowBytes = Tile<kSize>::kRowBytes;
  static constexpr int kKeyRows = kSteps * kKeys;
  // The strip's last query needs positions that its first needed kQueries keys ago.
  static constexpr int kPositionRows = kQueries + kKeyRows;
  static constexpr int kValueRows = kKeyRows + kKeys;

 public:
  static constexpr int kBytes = (kPositionRows + kKeyRows + kValueRows) * kRowBytes;

  __device__ explicit Rings(Range columns)
      // Through a shuffle, or the compiler would derive it again at each use.
      : base_(__shfl_sync(kFullWarp, ptx::shared_base(), 0)), columns_(columns) {}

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

  __device__ void advance() {
    columns_.begin += kKeys;
    position_ = wrap(position_ + kKeys, kPositionRows);
    key_ = wrap(key_ + kKeys, kKeyRows);
    value_ = wrap(value_ + kKeys, kValueRows);
  }

 protected:
  __device__ bool has_step(int ahead) const {
    return columns_.begin + ahead * kKeys < columns_.end;
  }

  const uint32_t base_;

 private:
  __device__ static int wrap(int row, int rows) { return row < rows ? row : row - rows; }

  __device__ uint32_t address(int ring, int row, int rows) const {
    return base_ + (ring + wrap(row, rows)) * kRowBytes;
  }

  Range columns_;
  int position_ = 0, key_ = 0, value_ = 0;
};

}  // namespace gpuops

// The pipeline stages of a KeyWalk: where in shared memory the positions, keys and values of its
// current and coming steps lie. Each of the three is a circular buffer.
//
// Each kind of matrix product derives a class that fills them. It adds four collective calls:
//   begin()    once, before the first step;
//   acquire()  waits for the current step's rows;
//   refill()   starts loading a later step's;
//   release()  says that the current step's logits are done.
// A step's values stay until the next step is released.
#pragma once

#include "kernels/attention/job.cuh"
#include "kernels/attention/shared_tile.cuh"

namespace gpuops::attention {

// What a query tile reads.
struct Walk {
  Job::Elements at;
  uint32_t head;
  Range columns;       // The keys to walk, in whole steps.
  Range present;       // Other keys may hold anything.
  int first_position;  // The tile's first query pairs key j with row j + first_position.
};

// A step takes kKeys keys, and there are kSteps stages.
template <int kSize, int kQueries, int kKeys, int kSteps, bool kHasPositions>
class Stages {
  static constexpr int kRowBytes = SharedTile<kSize>::kRowBytes;
  static constexpr int kKeyRows = kSteps * kKeys;
  // The query tile's last query needs positions that its first needed kQueries keys ago.
  static constexpr int kPositionRows = kHasPositions ? kQueries + kKeyRows : 0;
  static constexpr int kValueRows = kKeyRows + kKeys;

 public:
  static constexpr int kBytes = (kPositionRows + kKeyRows + kValueRows) * kRowBytes;

  __device__ explicit Stages(Range columns)
      // Without the shuffle, the compiler would compute the address again at each use.
      : base_(__shfl_sync(kFullWarp, ptx::shared_base(), 0)), columns_(columns) {}

  // The keys from the current step on.
  __device__ Range columns() const { return columns_; }

  // Row 0 is the one that the tile's first query pairs with the step's first key. The rows from
  // -kQueries on are present.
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

  __device__ uint32_t address(int buffer, int row, int rows) const {
    return base_ + (buffer + wrap(row, rows)) * kRowBytes;
  }

  Range columns_;
  int position_ = 0, key_ = 0, value_ = 0;
};

}  // namespace gpuops::attention

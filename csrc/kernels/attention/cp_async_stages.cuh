// Pipeline stages for every GPU from sm_80 on. All threads copy the next step's rows with cp.async,
// and meet at one barrier in each step.
#pragma once

#include "kernels/attention/stages.cuh"

namespace gpuops::attention {

// cp.async needs no description of the arrays.
struct NoTensorMaps {
  cudaError_t describe(const Job&) { return cudaSuccess; }
};

// If kStaggers, half of the warps reach the barrier in the middle of their step. Their softmax then
// overlaps the others' products, which pays where a block has a multiprocessor to itself.
template <int kSize, int kKeys, bool kHasPositions, bool kStaggers>
class CpAsyncStages : public Stages<kSize, kBlockRows, kKeys, 2, kHasPositions> {
 public:
  // Collective: starts loading.
  __device__ CpAsyncStages(const Job& job, const NoTensorMaps&, const Walk& walk)
      : CpAsyncStages::Stages(walk.columns),
        keys_(job.rows(kKey, walk.at, walk.head)),
        values_(job.rows(kValue, walk.at, walk.head)),
        positions_(job.rows(kPositions, walk.at, walk.head)),
        present_keys_(walk.present),
        present_positions_{0, job.tensors[kPositions].rows},
        first_position_(walk.first_position),
        is_late_(kStaggers && warp_id() * kWarpRows >= kBlockRows / 2) {
    if (!this->has_step(0)) return;
    if constexpr (kHasPositions) {
      SharedTile<kSize>::template stage<kBlockRows>(
          this->positions(-kBlockRows), positions_,
          walk.columns.begin + first_position_ - kBlockRows, present_positions_);
    }
    start_loading(0);
  }

  __device__ void begin() const {
    if (is_late_ && this->has_step(0)) meet();
  }

  __device__ void acquire() const {
    if (!is_late_) meet();
  }

  __device__ void refill() const {
    if (this->has_step(1)) start_loading(kKeys);
  }

  __device__ void release() const {
    if (is_late_ && this->has_step(1)) meet();
  }

 private:
  __device__ static void meet() {
    __pipeline_wait_prior(0);
    ptx::sync_block();
  }

  __device__ void start_loading(int row) const {
    const int first = this->columns().begin + row;
    if constexpr (kHasPositions) {
      SharedTile<kSize>::template stage<kKeys>(this->positions(row), positions_,
                                               first + first_position_, present_positions_);
    }
    SharedTile<kSize>::template stage<kKeys>(this->keys(row), keys_, first, present_keys_);
    SharedTile<kSize>::template stage<kKeys>(this->values(row), values_, first, present_keys_);
    __pipeline_commit();
  }

  const Rows keys_, values_, positions_;
  const Range present_keys_, present_positions_;
  const int first_position_;
  const bool is_late_;
};

}  // namespace gpuops::attention

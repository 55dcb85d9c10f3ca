// Rings for every GPU from sm_80 on: all threads copy the next step's rows, and meet once a step.
#pragma once

#include "kernels/attention/rings.cuh"

namespace gpuops {

// The job says all that is needed.
struct CopySources {
  cudaError_t describe(const AttentionJob&) { return cudaSuccess; }
};

// If kStaggers, half the warps meet in the middle of their step. Their softmax then runs beside the
// others' products, which pays where a block has a multiprocessor to itself.
template <int kSize, int kKeys, bool kStaggers>
class CopiedRings : public Rings<kSize, kStripRows, kKeys, 2> {
  using Job = AttentionJob;

 public:
  // Collective: starts loading.
  __device__ CopiedRings(const Job& job, const CopySources&, const Walk& walk)
      : CopiedRings::Rings(walk.columns),
        keys_(job.key.of(walk.at[Job::kKey], walk.head)),
        values_(job.value.of(walk.at[Job::kValue], walk.head)),
        positions_(job.positions.of(walk.at[Job::kPositions], walk.head)),
        present_keys_(walk.present),
        present_positions_{0, job.positions.rows},
        to_position_(walk.to_position),
        is_late_(kStaggers && warp_id() * kWarpRows >= kStripRows / 2) {
    if (!this->has_step(0)) return;
    Tile<kSize>::template stage<kStripRows>(this->positions(-kStripRows), positions_,
                                            walk.columns.begin + to_position_ - kStripRows,
                                            present_positions_);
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
    Tile<kSize>::template stage<kKeys>(this->positions(row), positions_, first + to_position_,
                                       present_positions_);
    Tile<kSize>::template stage<kKeys>(this->keys(row), keys_, first, present_keys_);
    Tile<kSize>::template stage<kKeys>(this->values(row), values_, first, present_keys_);
    __pipeline_commit();
  }

  const Rows keys_, values_, positions_;
  const Range present_keys_, present_positions_;
  const int to_position_;
  const bool is_late_;
};

}  // namespace gpuops

// Pipeline stages for Hopper, filled by its tensor memory accelerator (TMA). One thread starts a
// copy in a few instructions. Each warpgroup waits only for the rows that it needs, so warpgroups
// drift apart, and one's softmax overlaps another's products.
#pragma once

#include <cudaTypedefs.h>

#include <cuda/ptx>

#include "kernels/attention/stages.cuh"

namespace gpuops::attention {

// TMA's view of each array. It reads what lies outside one as zeros.
struct TensorMaps {
  CUtensorMap keys, values, positions;

  cudaError_t describe(const Job& job) {
    GPUOPS_TRY(describe(job.tensors[kKey], keys));
    GPUOPS_TRY(describe(job.tensors[kValue], values));
    return describe(job.tensors[kPositions], positions);
  }

 private:
  static cudaError_t describe(const Heads& x, CUtensorMap& map) {
    static const auto encode = [] {
      void* function = nullptr;
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, 0);
      return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
    }();
    const uint64_t bytes = x.head_bytes, heads = x.heads, rows = x.rows;
    const cuuint64_t sizes[] = {bytes / 2, heads, rows, x.batch};
    const cuuint64_t strides[] = {bytes, heads * bytes, rows * heads * bytes};
    const cuuint32_t panel[] = {kPanelColumns, 1, kTmaRows, 1}, steps[] = {1, 1, 1, 1};
    const bool is_encoded =
        encode && encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, std::size(sizes), x.data, sizes,
                         strides, panel, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
    return is_encoded ? cudaSuccess : cudaErrorNotSupported;
  }
};

template <int kSize, int kQueries, int kSteps, bool kHasPositions>
class TmaStages : public Stages<kSize, kQueries, kTmaRows, kSteps, kHasPositions> {
  using Base = typename TmaStages::Stages;
  using Layout = SharedTile<kSize, kTmaRows>;
  static constexpr int kWarps = kQueries / kWarpRows, kBarrierBytes = 8;

 public:
  // Each step has a barrier for its rows' arrival, and one for their release.
  static constexpr int kBytes = Base::kBytes + 2 * kSteps * kBarrierBytes;

  // Collective: starts loading.
  __device__ TmaStages(const Job& job, const TensorMaps& maps, const Walk& walk)
      : Base(walk.columns), job_(job), maps_(maps), walk_(walk), loads_(warp_id() == kWarps - 1) {
    if (loads_ && this->has_step(0) && ptx::is_elected()) {
      for (int slot = 0; slot < kSteps; ++slot) {
        cuda::ptx::mbarrier_init(arrived(slot), 1);
        cuda::ptx::mbarrier_init(released(slot), uint32_t{kWarps});
      }
      cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
      start_loading<kQueries>(0, 0);
#pragma unroll 1
      for (int step = 1; step < kSteps - 1 && this->has_step(step); ++step)
        start_loading(step, step);
    }
  }

  __device__ void begin() const { ptx::sync_block(); }

  __device__ void acquire() const {
    wait(arrived(slot_), phase_);
    const int first = this->columns().begin;
    if (first < walk_.present.begin || min(first + kTmaRows, job_.sizes.keys) > walk_.present.end)
      clear_absent_values();
  }

  __device__ void release() const {
    if (ptx::is_elected()) cuda::ptx::mbarrier_arrive(released(slot_));
  }

  // Into the stage that the previous step used.
  __device__ void refill() const {
    if (!loads_ || !this->has_step(kSteps - 1)) return;
    const int slot = slot_ == 0 ? kSteps - 1 : slot_ - 1;
    // The first step waits for the phase before a new barrier's first, which counts as complete.
    wait(released(slot), slot_ == 0 ? phase_ ^ 1 : phase_);
    if (ptx::is_elected()) start_loading(kSteps - 1, slot);
  }

  __device__ void advance() {
    Base::advance();
    if (++slot_ == kSteps) slot_ = 0, phase_ ^= 1;
  }

 private:
  __device__ uint64_t* arrived(int slot) const {
    return ptx::shared_pointer<uint64_t>(this->base_ + Base::kBytes + slot * kBarrierBytes);
  }
  __device__ uint64_t* released(int slot) const { return arrived(kSteps + slot); }

  // Until the barrier has completed its phase with this parity.
  __device__ static void wait(uint64_t* barrier, uint32_t parity) {
    while (!cuda::ptx::mbarrier_try_wait_parity(barrier, parity)) {
    }
  }

  // Also loads the kEarlier rows of positions that come before the step's own.
  template <int kEarlier = 0>
  __device__ void start_loading(int steps_ahead, int slot) const {
    const int row = steps_ahead * kTmaRows, first = this->columns().begin + row;
    const auto copy = [&](uint32_t tile, const CUtensorMap& map, Tensor tensor, int first_row) {
      const int head = job_.tensors[tensor].group.divide(walk_.head).quotient;
      for (int column = 0; column < kSize; column += kPanelColumns) {
        const int32_t coordinates[] = {column, head, first_row, int(walk_.at[tensor])};
        cuda::ptx::cp_async_bulk_tensor(
            cuda::ptx::space_cluster, cuda::ptx::space_global,
            ptx::shared_pointer<void>(tile + Layout::offset(0, column / 8)), &map, coordinates,
            arrived(slot));
      }
    };
    constexpr uint32_t kRows = 2 * kTmaRows + (kHasPositions ? kEarlier + kTmaRows : 0);
    cuda::ptx::mbarrier_arrive_expect_tx(cuda::ptx::sem_release, cuda::ptx::scope_cta,
                                         cuda::ptx::space_shared, arrived(slot),
                                         kRows * Layout::kRowBytes);
    for (int back = kEarlier; kHasPositions && back >= 0; back -= kTmaRows) {
      copy(this->positions(row - back), maps_.positions, kPositions,
           first - back + walk_.first_position);
    }
    copy(this->keys(row), maps_.keys, kKey, first);
    copy(this->values(row), maps_.values, kValue, first);
  }

  // Collective. TMA also copies padding, which may hold anything. The mask hides such keys, but a
  // weight of 0 would not hide a NaN among the values.
  __device__ void clear_absent_values() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < kTmaRows * kSize / 8; i += kWarps * kWarpSize) {
      const int row = i % kTmaRows;
      if (walk_.present.contains(this->columns().begin + row)) continue;
      Pack<kVectorBytes>{}.write(
          ptx::shared_pointer<std::byte>(this->values() + Layout::offset(row, i / kTmaRows)));
    }
    cuda::ptx::fence_proxy_async(cuda::ptx::space_shared);
    ptx::sync_block();
  }

  const Job& job_;
  const TensorMaps& maps_;
  const Walk walk_;
  const bool loads_;
  int slot_ = 0, phase_ = 0;
};

}  // namespace gpuops::attention

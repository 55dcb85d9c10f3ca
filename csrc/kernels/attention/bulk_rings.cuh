// Rings for Hopper, which its tensor copy engine (TMA) fills. That takes one thread a few
// instructions, and teams wait only for their rows, so they drift apart and overlap.
#pragma once

#include <cudaTypedefs.h>

#include "kernels/attention/rings.cuh"

namespace gpuops {

// The copy engine's view of each array. It reads what lies outside one as zeros.
struct BulkSources {
  CUtensorMap keys, values, positions;

  cudaError_t describe(const AttentionJob& job) {
    GPUOPS_TRY(describe(job.key, keys));
    GPUOPS_TRY(describe(job.value, values));
    return describe(job.positions, positions);
  }

 private:
  static cudaError_t describe(const Heads& x, CUtensorMap& map) {
    static const auto encode = [] {
      void* function = nullptr;
      cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, 0);
      return reinterpret_cast<PFN_cuTensorMapEncodeTiled_v12000>(function);
    }();
    const uint64_t bytes = x.bytes, heads = x.heads, rows = x.rows;
    const cuuint64_t sizes[] = {bytes / 2, heads, rows, x.elements};
    const cuuint64_t strides[] = {bytes, heads * bytes, rows * heads * bytes};
    const cuuint32_t panel[] = {kPanelColumns, 1, kBulkRows, 1}, steps[] = {1, 1, 1, 1};
    const bool is_encoded =
        encode && encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, std::size(sizes), x.data, sizes,
                         strides, panel, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                         CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                         CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
    return is_encoded ? cudaSuccess : cudaErrorNotSupported;
  }
};

template <int kSize, int kQueries, int kSteps>
class BulkRings : public Rings<kSize, kQueries, kBulkRows, kSteps> {
  using Job = AttentionJob;
  using Base = typename BulkRings::Rings;
  using Layout = Tile<kSize, kBulkRows>;
  static constexpr int kWarps = kQueries / kWarpRows, kBarrierBytes = 8;

 public:
  // Each step has a barrier for its rows' arrival, and one for their release.
  static constexpr int kBytes = Base::kBytes + 2 * kSteps * kBarrierBytes;

  // Collective: starts loading.
  __device__ BulkRings(const Job& job, const BulkSources& sources, const Walk& walk)
      : Base(walk.columns),
        job_(job),
        sources_(sources),
        walk_(walk),
        loads_(warp_id() == kWarps - 1) {
    if (loads_ && this->has_step(0) && ptx::is_elected()) {
      for (int slot = 0; slot < kSteps; ++slot) {
        ptx::start_barrier(arrived(slot), 1);
        ptx::start_barrier(released(slot), kWarps);
      }
      ptx::publish_to_engines();
      start_loading<kQueries>(0, 0);
#pragma unroll 1
      for (int step = 1; step < kSteps - 1 && this->has_step(step); ++step)
        start_loading(step, step);
    }
  }

  __device__ void begin() const { ptx::sync_block(); }

  __device__ void acquire() const {
    ptx::wait(arrived(slot_), phase_);
    const int first = this->columns().begin;
    if (first < walk_.present.begin || lesser(first + kBulkRows, job_.key.rows) > walk_.present.end)
      clear_absent_values();
  }

  __device__ void release() const {
    if (ptx::is_elected()) ptx::arrive(released(slot_));
  }

  // Into the room of the step before.
  __device__ void refill() const {
    if (!loads_ || !this->has_step(kSteps - 1)) return;
    const int slot = slot_ == 0 ? kSteps - 1 : slot_ - 1;
    // In the first step this names the phase before a new barrier's first, which counts as ended.
    ptx::wait(released(slot), slot_ == 0 ? phase_ ^ 1 : phase_);
    if (ptx::is_elected()) start_loading(kSteps - 1, slot);
  }

  __device__ void advance() {
    Base::advance();
    if (++slot_ == kSteps) slot_ = 0, phase_ ^= 1;
  }

 private:
  __device__ uint32_t arrived(int slot) const {
    return this->base_ + Base::kBytes + slot * kBarrierBytes;
  }
  __device__ uint32_t released(int slot) const { return arrived(kSteps + slot); }

  // With the kEarlier positions before the step's own.
  template <int kEarlier = 0>
  __device__ void start_loading(int steps_ahead, int slot) const {
    const int row = steps_ahead * kBulkRows, first = this->columns().begin + row;
    const auto copy = [&](uint32_t tile, const CUtensorMap& map, const Heads& heads, int input,
                          int first_row) {
      const int head = heads.group.divide(walk_.head).quotient;
      for (int column = 0; column < kSize; column += kPanelColumns) {
        ptx::copy_panel(tile + Layout::offset(0, column / 8), &map,
                        {column, head, first_row, int(walk_.at[input])}, arrived(slot));
      }
    };
    ptx::arrive_expecting(arrived(slot), (kEarlier + 3 * kBulkRows) * Layout::kRowBytes);
    for (int back = kEarlier; back >= 0; back -= kBulkRows) {
      copy(this->positions(row - back), sources_.positions, job_.positions, Job::kPositions,
           first - back + walk_.to_position);
    }
    copy(this->keys(row), sources_.keys, job_.key, Job::kKey, first);
    copy(this->values(row), sources_.values, job_.value, Job::kValue, first);
  }

  // Collective. A mask hides absent keys, but a weight of 0 would not hide a NaN among the values.
  __device__ void clear_absent_values() const {
#pragma unroll 1
    for (int i = threadIdx.x; i < kBulkRows * kSize / 8; i += kWarps * kWarpSize) {
      const int row = i % kBulkRows;
      if (walk_.present.contains(this->columns().begin + row)) continue;
      Pack<kVectorBytes>{}.write(
          ptx::shared_pointer<std::byte>(this->values() + Layout::offset(row, i / kBulkRows)));
    }
    ptx::publish_to_engines();
    ptx::sync_block();
  }

  const Job& job_;
  const BulkSources& sources_;
  const Walk walk_;
  const bool loads_;
  int slot_ = 0, phase_ = 0;
};

}  // namespace gpuops

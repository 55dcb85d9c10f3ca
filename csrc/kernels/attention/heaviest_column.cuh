// Finds the column in which a block's largest term lies, over the steps of a product.
#pragma once

#include <optional>

#include "kernels/attention/tile.cuh"

namespace gpuops {

template <class Element>
class HeaviestColumn {
 public:
  // Once for each step, in order.
  __device__ void observe(const Operand<64>& terms) {
    // A term's last four bits give way to its number among this lane's columns.
    PairOf<Element> largest{};
    for_each_pair<64>([&](int block, int half) {
      const uint32_t numbered = (terms.at[block][half] & 0x7ff07ff0) | (block * 0x20002 + 0x10000);
      largest = __hmax2(largest, bit_cast<PairOf<Element>>(numbered));
    });
    const uint32_t pair = bit_cast<uint32_t>(largest), best = greater(pair & 0xffff, pair >> 16);
    if (best / 16 > own_.size) own_ = {best / 16, first_ + best % 16 / 2 * 8 + best % 2};
    first_ += 64;
  }

  // Collective, and overwrites shared memory. Empty if all terms are zero.
  __device__ std::optional<int> in_block() const {
    Term* const of_warps = ptx::shared_pointer<Term>(ptx::shared_base());
    const Term in_warp = own_.largest_in_warp();
    __syncthreads();
    if (lane_id() == 0) of_warps[threadIdx.x / kWarpSize] = in_warp;
    __syncthreads();
    const Term all = of_warps[lane_id() % (kBlockThreads / kWarpSize)].largest_in_warp();
    return all.size > 0 ? std::optional<int>(all.column) : std::nullopt;
  }

 private:
  struct Term {
    uint32_t size, column;

    __device__ Term largest_in_warp() const {
      const uint32_t largest = __reduce_max_sync(kFullWarp, size);
      return {largest, __reduce_max_sync(kFullWarp, size == largest ? column : 0)};
    }
  };

  Term own_{};
  uint32_t first_ = lane_column();
};

}  // namespace gpuops

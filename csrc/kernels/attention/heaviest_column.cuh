// Finds the column in which each row has its largest term, over the steps of a product.
#pragma once

#include <optional>

#include "kernels/attention/shared_tile.cuh"

namespace gpuops::attention {

template <class Element>
class HeaviestColumns {
 public:
  // Once for each step, in order.
  __device__ void observe(const Operand<64>& terms) {
    // Each term loses its sign, and its last four bits are replaced by its number among this lane's
    // columns. One maximum then finds both the largest term and its place.
    PairOf<Element> largest[2] = {};
    for_each_pair<64>([&](int block, int half) {
      const uint32_t numbered = (terms.at[block][half] & 0x7ff07ff0) | (block * 0x20002 + 0x10000);
      largest[half] = __hmax2(largest[half], bit_cast<PairOf<Element>>(numbered));
    });
    for (int half = 0; half < 2; ++half) {
      const uint32_t pair = bit_cast<uint32_t>(largest[half]);
      const uint32_t best = max(pair & 0xffff, pair >> 16);
      if (best > own_[half].numbered) own_[half] = {best, first_column_};
    }
    first_column_ += 64;
  }

  // Collective in the warp. For one of this lane's two rows; empty if all its terms are zero.
  __device__ std::optional<int> of_row(int half) const {
    const auto [numbered, first_column] = own_[half];
    uint32_t size = numbered / 16;
    int column = first_column + numbered % 16 / 2 * 8 + lane_column() + numbered % 2;
    for (int lanes = 1; lanes <= 2; ++lanes) {
      const uint32_t other_size = __shfl_xor_sync(kFullWarp, size, lanes);
      const int other_column = __shfl_xor_sync(kFullWarp, column, lanes);
      if (other_size > size || (other_size == size && other_column > column))
        size = other_size, column = other_column;
    }
    return size > 0 ? std::optional<int>(column) : std::nullopt;
  }

 private:
  struct Term {
    uint32_t numbered;
    int first_column;  // Of the step that it came in.
  };

  Term own_[2] = {};
  int first_column_ = 0;
};

}  // namespace gpuops::attention

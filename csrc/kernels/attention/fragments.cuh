// A warp's 16 rows in registers, as tensor cores hold them.
//
// Columns come in blocks of 8. In each block a lane holds two rows, `lane_row()` and the one 8
// below, which are called its two halves. In each of those it holds the column `lane_column()` and
// the next. So four neighbouring lanes, a quad, hold one row between them.
#pragma once

#include "core/launch.cuh"
#include "core/numbers.cuh"
#include "kernels/attention/mask.h"

namespace gpuops::attention {

inline constexpr int kWarpRows = 16;

__device__ __forceinline__ int lane_id() { return threadIdx.x % kWarpSize; }
__device__ __forceinline__ int lane_row() { return lane_id() / 4; }
__device__ __forceinline__ int lane_column() { return threadIdx.x % 4 * 2; }

// The shuffle tells the compiler that all lanes have the same value.
__device__ __forceinline__ int warp_id() {
  return __shfl_sync(kFullWarp, int(threadIdx.x / kWarpSize), 0);
}

template <int kColumns>
struct Accumulators {
  float at[kColumns / 8][2][2];
};

// Half-precision values, two to a word.
template <int kColumns>
struct Operand {
  uint32_t at[kColumns / 8][2];
};

// Calls f(block, half), unrolled.
template <int kColumns, class F>
__device__ __forceinline__ void for_each_pair(F f) {
#pragma unroll
  for (int block = 0; block < kColumns / 8; ++block) {
    f(block, 0);
    f(block, 1);
  }
}

template <class T>
using PairOf = std::conditional_t<std::is_same_v<T, __half>, __half2, __nv_bfloat162>;

template <class T>
__device__ __forceinline__ uint32_t narrow(float x, float y) {
  if constexpr (std::is_same_v<T, __half>) {
    return bit_cast<uint32_t>(__floats2half2_rn(x, y));
  } else {
    return bit_cast<uint32_t>(__floats2bfloat162_rn(x, y));
  }
}

template <class T>
__device__ __forceinline__ float2 widen(uint32_t word) {
  const auto pair = bit_cast<PairOf<T>>(word);
  return {float(pair.x), float(pair.y)};
}

template <class T, int kColumns>
__device__ __forceinline__ Operand<kColumns> narrow(const Accumulators<kColumns>& sums,
                                                    float scale = 1) {
  Operand<kColumns> narrowed;
  for_each_pair<kColumns>([&](int block, int half) {
    const float* pair = sums.at[block][half];
    narrowed.at[block][half] = narrow<T>(pair[0] * scale, pair[1] * scale);
  });
  return narrowed;
}

template <class Combine>
__device__ __forceinline__ float reduce_row(float x, Combine combine) {
  x = combine(x, __shfl_xor_sync(kFullWarp, x, 1));
  return combine(x, __shfl_xor_sync(kFullWarp, x, 2));
}

__device__ __forceinline__ float sum_row(float x) {
  return reduce_row(x, [](float a, float b) { return a + b; });
}

// One head's rows in global memory.
struct Rows {
  std::byte* data;
  int stride;
  int blocks;  // Of 8 columns. Any further ones read as zeros.

  __device__ std::byte* block(int row, int block) const {
    return data + block * kVectorBytes + int64_t{row} * stride;
  }
};

// The same 16 rows as memory holds them: each lane of a quad has whole blocks, 16 bytes each.
template <int kColumns>
struct Vectors {
  Pack<kVectorBytes> at[kColumns / 32][2];

  // Rows that are not `present` read as zeros.
  __device__ static Vectors load(const Rows& rows, int first_row, const bool (&present)[2]) {
    const int row = first_row + lane_row();
    return load(rows, {row, row + 8}, present);
  }

  // The same for any two rows, which the lanes of a quad agree on.
  __device__ static Vectors load(const Rows& rows, const int (&numbers)[2],
                                 const bool (&present)[2]) {
    Vectors vectors{};
    for_each(rows, numbers, present, [&](int i, int half, std::byte* address) {
      vectors.at[i][half] = Pack<kVectorBytes>::load(address);
    });
    return vectors;
  }

  // Writes the rows before `end_row`.
  __device__ void store(const Rows& rows, int first_row, int end_row) const {
    const int row = first_row + lane_row();
    for_each(rows, {row, row + 8}, {row < end_row, row + 8 < end_row},
             [&](int i, int half, std::byte* address) { at[i][half].write(address); });
  }

  // With the first of `rows` added to every row, rounded to Element.
  template <class Element>
  __device__ Vectors plus_row(const Rows& rows) const {
    Vectors added = load(rows, {0, 0}, {true, false}), sum = *this;
    for_each_pair<kColumns>([&](int i, int half) {
      sum.word(i, half) = bit_cast<uint32_t>(__hadd2(bit_cast<PairOf<Element>>(added.word(i, 0)),
                                                     bit_cast<PairOf<Element>>(sum.word(i, half))));
    });
    return sum;
  }

  __device__ static Vectors of(const Operand<kColumns>& operand) {
    Vectors vectors;
    for_each_pair<kColumns>(
        [&](int block, int half) { vectors.word(block, half) = operand.at[block][half]; });
    vectors.transpose_quads();
    return vectors;
  }

  __device__ Operand<kColumns> operand() const {
    Vectors moved = *this;
    moved.transpose_quads();
    Operand<kColumns> result;
    for_each_pair<kColumns>(
        [&](int block, int half) { result.at[block][half] = moved.word(block, half); });
    return result;
  }

  // For elementwise work: for_each_pair's (i, half) visits each word once.
  __device__ uint32_t& word(int i, int half) { return at[i / 4][half].words[i % 4]; }

 private:
  template <class F>
  __device__ static void for_each(const Rows& rows, const int (&numbers)[2],
                                  const bool (&present)[2], F f) {
    for_each_pair<kColumns / 4>([&](int i, int half) {
      const int block = 4 * i + threadIdx.x % 4;
      if (present[half] && block < rows.blocks) f(i, half, rows.block(numbers[half], block));
    });
  }

  __device__ void transpose_quads() {
    for_each_pair<kColumns / 4>([&](int i, int half) {
      uint32_t* const words = at[i][half].words;
#pragma unroll
      for (int bit = 1; bit <= 2; ++bit) {
        const bool is_upper = threadIdx.x & bit;
#pragma unroll
        for (int low = 0; low < 4; ++low) {
          if (low & bit) continue;
          const uint32_t received =
              __shfl_xor_sync(kFullWarp, is_upper ? words[low] : words[low + bit], bit);
          words[low] = is_upper ? received : words[low];
          words[low + bit] = is_upper ? words[low + bit] : received;
        }
      }
    });
  }
};

}  // namespace gpuops::attention

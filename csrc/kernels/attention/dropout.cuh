// Dropout from Philox4x32-7, as a function of the seed, head, query and key alone. The XLA lowering
// draws the same mask.
#pragma once

#include "kernels/attention/fragments.cuh"

namespace gpuops::attention {

struct Dropout {
  uint32_t threshold;  // A weight is kept if its 16 random bits are at least this.
  float rescale;

  explicit Dropout(float rate) : threshold(rate * 65536), rescale(1 / (1 - rate)) {}

  // Calls use(block, half, bits), where bits has 0xffff for each kept weight of the pair.
  // `first_key` is a multiple of 32.
  template <int kKeys, class Use>
  __device__ void draw(const uint32_t (&seed)[2], int head, int first_query, int first_key,
                       Use use) const {
    for_each_pair<kKeys / 4>([&](int i, int half) {
      uint32_t words[4] = {uint32_t(first_query + 8 * half + lane_row()),
                           uint32_t(first_key / 8 + 4 * i + threadIdx.x % 4), uint32_t(head), 0};
      philox(words, seed[0], seed[1]);
#pragma unroll
      for (int w = 0; w < 4; ++w) {
        use(4 * i + w, half,
            ((words[w] & 0xffff) >= threshold ? 0xffff : 0) |
                (words[w] >> 16 >= threshold ? 0xffff0000 : 0));
      }
    });
  }

 private:
  __device__ static void philox(uint32_t (&x)[4], uint32_t key0, uint32_t key1) {
#pragma unroll
    for (int round = 0; round < 7; ++round, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
      const uint64_t first = uint64_t{0xD2511F53} * x[0], second = uint64_t{0xCD9E8D57} * x[2];
      x[0] = uint32_t(second >> 32) ^ x[1] ^ key0;
      x[1] = second;
      x[2] = uint32_t(first >> 32) ^ x[3] ^ key1;
      x[3] = first;
    }
  }
};

}  // namespace gpuops::attention

// A flat array of conditions as bits, for kernels that count or locate the true ones.
//
// A hit is a position at which the condition is true. A source of hits has:
//   kElements            the positions in one vector
//   count()              the positions in all
//   start(at)            begins the loads for the vector at `at`, a multiple of kElements
//   finish(at, started)  gives that vector's hits, a bit for each position
#pragma once

#include "core/launch.cuh"
#include "core/source.h"
#include "core/truth.h"

namespace gpuops {

template <int kBytes, class Offset>
struct TrueElements {
  static constexpr int kElements = kVectorBytes / kBytes;

  Source<Offset> source;
  Truth truth;

  __host__ __device__ Offset count() const { return source.bytes() / kBytes; }

  __device__ Pack<kVectorBytes> start(Offset at) const {
    return source.template load_up_to<kVectorBytes>(at * kBytes, source.bytes() - at * kBytes);
  }

  __device__ uint32_t finish(Offset, const Pack<kVectorBytes>& values) const {
    return truth.bits_of<kBytes>(values);
  }
};

// Calls use(vector number, bits) for the vectors that cover positions [begin, end), with the bits
// outside that range cleared. `threads` threads share the work, and all make the same number of
// calls.
template <int kUnroll, class Hits, class Offset, class Use>
__device__ void for_each_vector(const Hits& hits, Offset begin, Offset end, uint32_t thread,
                                uint32_t threads, Use use) {
  constexpr int kElements = Hits::kElements;
  const Offset base = begin / kElements * kElements;
  const uint32_t skew = begin - base, size = end - base;
  for (uint32_t round = 0; round * kElements < size; round += kUnroll * threads) {
    const auto vector = [&](int i) { return round + i * threads + thread; };
    decltype(hits.start(base)) started[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (vector(i) * kElements < size) started[i] = hits.start(base + vector(i) * kElements);
    }
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      const uint32_t at = vector(i) * kElements;
      uint32_t bits = at < size ? hits.finish(base + at, started[i]) & top_bits(~0u, size - at) : 0;
      if (at == 0) bits &= ~0u << skew;
      use(vector(i), bits);
    }
  }
}

// The hits at up to kCapacity consecutive positions, in shared memory.
template <int kCapacity>
class HitBits {
 public:
  // Positions that `stage` takes, whatever their alignment.
  static constexpr int kMostPositions = kCapacity - kVectorBytes;

  // Collective. Returns the bit at which `begin` lies.
  template <class Hits, class Offset>
  __device__ uint32_t stage(const Hits& hits, Offset begin, Offset end) {
    constexpr int kElements = Hits::kElements, kPerByte = max(8 / kElements, 1);
    for_each_vector<4>(
        hits, begin, end, threadIdx.x, kBlockThreads, [&](uint32_t vector, uint32_t bits) {
          for (int distance = 1; distance < kPerByte; distance *= 2)
            bits |= __shfl_down_sync(kFullWarp, bits, distance) << distance * kElements;
          if (vector % kPerByte == 0 && vector < kCapacity / kElements) {
            reinterpret_cast<UnsignedOf<ceil_div(kElements, 8)>*>(words_)[vector / kPerByte] = bits;
          }
        });
    __syncthreads();
    return begin % kElements;
  }

  // The `count` bits from `at` on, or the first 32 of them.
  __device__ uint32_t get(uint32_t at, uint32_t count) const {
    return funnel_right(words_[at / 32], words_[at / 32 + 1], at % 32) & top_bits(~0u, count);
  }

 private:
  uint32_t words_[kCapacity / 32 + 1];
};

}  // namespace gpuops

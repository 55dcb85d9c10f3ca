#pragma once

#include "core/pack.h"

namespace gpuops {

// For a block of kThreads: writes value_of(i) for each i below `count`, with several reads in
// flight.
template <int kBytes, int kThreads, class ValueOf>
__device__ void write_in_order(std::byte* out, uint32_t count, ValueOf value_of) {
  constexpr int kUnroll = 8;
  for (uint32_t base = threadIdx.x; base < count; base += kUnroll * kThreads) {
    const auto at = [&](int i) { return base + i * kThreads; };
    Pack<kBytes> values[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (at(i) < count) values[i] = value_of(at(i));
    }
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (at(i) < count) values[i].store(out + at(i) * kBytes);
    }
  }
}

}  // namespace gpuops

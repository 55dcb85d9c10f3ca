// A stable sort in two launches, for so few entries that a radix sort's dozen would be most of its
// time. The work grows as the square of the count.
#pragma once

#include "kernels/scatter/entries.cuh"

namespace gpuops {

// Up to this count it is faster, on an H100, than a pass for each 8 bits of the keys.
constexpr int64_t most_sorted_in_tiles(int key_bits) { return (1 + ceil_div(key_bits, 8)) << 15; }

cudaError_t sort_in_tiles(Entries<uint32_t>& entries, int key_bits, Scratch& scratch,
                          cudaStream_t stream);

}  // namespace gpuops

#pragma once

#include "kernels/scatter/entries.cuh"

namespace gpuops::scatter {

// Sorts the entries by key. Without an operand, it also clears the rows that no key names.
template <class Offset>
cudaError_t sort_and_clear(const Job& job, const RowLayout& layout, Entries<Offset>& entries,
                           Scratch& scratch);

}  // namespace gpuops::scatter

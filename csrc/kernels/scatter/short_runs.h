// Scatters of rows in which no run is long enough to be shared out. They need no scratch, and take
// only rows that 32 bits can count.
#pragma once

#include "kernels/scatter/entries.cuh"

namespace gpuops {

// Weighted rows in runs of one length, each of which gives a row of the output.
bool has_short_bags(const ScatterJob& job, const RowLayout& layout);
cudaError_t sum_bags(const ScatterJob& job, const RowLayout& layout);

// Entries in any order, whose work lies in wide rows or many batches.
inline constexpr int kFewEntries = kBlockThreads;
bool has_few_entries(const ScatterJob& job, const RowLayout& layout);
cudaError_t sum_few_entries(const ScatterJob& job, const RowLayout& layout);

}  // namespace gpuops

// Weighted rows in runs of one length, each of which gives a row of the output.
#pragma once

#include "kernels/scatter/entries.cuh"

namespace gpuops {

bool suits_bags(const ScatterJob& job, const RowLayout& layout);

// For rows that 32 bits can count.
cudaError_t sum_bags(const ScatterJob& job, const RowLayout& layout);

}  // namespace gpuops

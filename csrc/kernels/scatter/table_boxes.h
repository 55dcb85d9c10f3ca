// Cuts a scatter's output into boxes that each fit a table in shared memory.
//
// A column is a place on the axes that are neither indexed nor summed. A box has neighbouring
// columns, and a range of the indexed axis; it reads all its columns' terms and keeps those in
// range.
#pragma once

#include "kernels/scatter/strategies.h"

namespace gpuops {

struct TableBoxes {
  Layout<kOperands> terms;  // Of one box. The output's offset is that of the column in the table.
  Layout<kOperands> outer;  // The axes on which each place has its own boxes.
  // A box has all of the axes inside this one, and `extent` of it.
  ScatterJob::Axis cut{1, {1}};
  int64_t extent = 1;
  int64_t rows, width = 1;  // The range, and the bins from one of its positions to the next.
  int64_t bins;
  bool has_channels = false;  // Along `cut` the indices are the same, and `terms` leaves it out.

  TableBoxes(const ScatterJob& job, int64_t most_bins, int channels, int64_t resident_blocks);

  int64_t pieces() const { return ceil_div(cut.size, extent); }
};

}  // namespace gpuops

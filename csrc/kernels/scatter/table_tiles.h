// Cuts a scatter's output into tiles that each fit a table in shared memory.
//
// A column is one place on the axes that are neither indexed nor reduced. A tile has some
// neighbouring columns, and a range of the indexed axis. It reads all the terms of its columns, and
// keeps those whose index is in its range.
#pragma once

#include "kernels/scatter/geometry.h"

namespace gpuops::scatter {

struct TableTiles {
  Layout<kOperands> terms;  // Of one tile. The output's offset is that of the column in the table.
  Layout<kOperands> outer;  // The axes on which each place has its own tiles.
  // A tile holds `extent` places of this axis, and the whole of every axis inside it.
  Problem::Axis cut{1, {1}};
  int64_t extent = 1;
  int64_t rows, width = 1;  // The range, and the bins from one of its positions to the next.
  int64_t bins;
  bool has_channels = false;  // Along `cut` the indices are the same, and `terms` leaves it out.

  TableTiles(const Problem& problem, int channels);

  int64_t pieces() const { return ceil_div(cut.size, extent); }
};

}  // namespace gpuops::scatter

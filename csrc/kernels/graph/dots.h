#pragma once

#include "core/pack.h"
#include "kernels/graph/graph.h"

namespace gpuops::graph {

// out[..., e, h, 0] = a[..., a_rows[..., e, 0, 0], h, :] . b[..., b_rows[..., e, 0, 0], h, :], in
// the type that the floats `a` and `b` are summed in. Leading axes broadcast. A row outside its
// array gives 0, unless it is past the end of `a` and there is a `fill` for it to read.
struct Dots {
  Array a, b, a_rows, b_rows, out;
  int row_axis;  // 1 if the arrays have no axis of heads.
  std::optional<Pack<kVectorBytes>> fill;
  // `a` is at the senders. The weights are like `out`.
  std::optional<Ties> ties;
};

cudaError_t row_dots(const Dots& problem, cudaStream_t stream);

}  // namespace gpuops::graph

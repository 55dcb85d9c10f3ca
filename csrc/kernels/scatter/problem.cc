#include "kernels/scatter/problem.h"

namespace gpuops::scatter {
namespace {

DType term_dtype(const Scatter& scatter) {
  const DType dtype = scatter.updates.dtype;
  // Last-write only moves bits, and its accumulator must have room for a flag beside them.
  if (scatter.reduction == Reduction::kLast) return {Kind::kUnsigned, min(dtype.bytes, 4)};
  return dtype.kind == Kind::kComplex ? DType{Kind::kFloat, dtype.bytes / 2} : dtype;
}

// Whether an entry sends all of this axis to one place.
bool is_window(const Layout<kOperands>::Strides& strides) {
  return strides[kOut] != 0 && strides[kIndex] == 0 && strides[kSource] == 0 &&
         strides[kWeight] == 0;
}

}  // namespace

Problem::Problem(const Scatter& scatter) : Scatter(scatter), dtype(term_dtype(scatter)) {
  parts = updates.dtype.bytes / dtype.bytes;
  const Shape sources = weighted ? weighted->sources.shape : Shape{};
  const Shape weights = weighted ? weighted->weights.shape : Shape{};
  if (parts > 1) axes.push_back({parts, {1, 0, 1, 0, 0}});
  for (int a = 0; a < out.shape.rank(); ++a) {
    const bool is_indexed = a == axis, is_looked_up = is_indexed && weighted;
    if (is_indexed) indexed_axis = axes.size();
    const int64_t size =
        broadcast_size({is_indexed ? 1 : out.shape[a], indices.shape[a],
                        is_looked_up ? 1 : updates.shape[a], sources[a], weights[a]});
    axes.push_back(
        {size,
         {is_indexed ? 0 : out.shape.broadcast_stride(a) * parts, indices.shape.broadcast_stride(a),
          is_looked_up ? 0 : updates.shape.broadcast_stride(a) * parts, sources.broadcast_stride(a),
          weights.broadcast_stride(a)}});
  }
  step = out.shape.stride(axis) * parts;
  source_step = updates.shape.stride(axis) * parts;
}

int64_t Problem::terms() const {
  int64_t count = 1;
  for (const Axis& each : axes) count *= each.size;
  return count;
}

bool Problem::has_32_bit_terms() const {
  return fits_32_bits(std::max({terms(), outputs(), updates.shape.count() * parts}));
}

RowLayout::RowLayout(const Problem& problem) {
  Layout<2> windows;
  for (const auto& [size, strides] : problem.axes) {
    if (is_window(strides)) windows.add({size, {strides[kOut], strides[kUpdate]}});
  }
  // The innermost window is the row, if it is contiguous in the output and in the updates, or
  // broadcast there. It must then lie inside the indexed axis, unless that has size 1, and inside
  // every reduced axis. The other windows are batches.
  const auto row = windows[0];
  const auto is_outside_row = [&](const Problem::Axis& axis) {
    return axis.size == 1 || is_window(axis.strides) || axis.strides[kUpdate] % row.size == 0;
  };
  const bool has_rows =
      row.strides[0] == 1 && (problem.step % row.size == 0 || problem.axis_size() == 1) &&
      (row.strides[1] == 0 ||
       (row.strides[1] == 1 && std::ranges::all_of(problem.axes, is_outside_row)));
  if (has_rows) width = row.size, column_stride = row.strides[1];
  batches = has_rows ? windows.outer() : windows;

  // With sorted indices the reduced axes go innermost, so that the entries of each output row are
  // consecutive. Otherwise the entries are in the order of memory, which a sort reads fastest.
  for (const bool goes_inside : {true, false}) {
    for (auto [size, strides] : problem.axes) {
      const bool belongs_inside = problem.is_sorted() && strides[kOut] == 0;
      if (is_window(strides) || belongs_inside != goes_inside) continue;
      strides[kOut] /= width;
      strides[kUpdate] /= update_row_size();
      entries.add({size, strides});
    }
  }
  fits = windows.fits() && entries.fits();
  const int64_t update_rows = problem.updates.shape.count() * problem.parts / update_row_size();
  has_32_bit_rows =
      fits_32_bits(std::max({entries.count(), problem.outputs() / width, update_rows}));
}

}  // namespace gpuops::scatter

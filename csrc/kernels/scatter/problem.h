// A scatter, described by its arrays and then by its strides. This runs on the host alone.
//
// A term is one element of the updates, after broadcasting, on its way to one element of the
// output. An entry is an index together with the row of terms that it sends.
#pragma once

#include <optional>
#include <vector>

#include "core/indices.h"
#include "core/layout.h"

namespace gpuops::scatter {

// How the terms that meet in one element are combined. Exported programs store these values.
enum class Reduction : int64_t { kSum = 0, kMax = 1, kMin = 2, kLast = 3 };

// What the caller promises of the indices. Exported programs store these values.
enum class Order : int64_t {
  kAny = 2,
  kSorted = 3,
  kAllZero = 4,  // The indexed axis has size 1, and no index is out of range.
  kUnique = 5,   // No two terms meet in one element.
  kGrouped = 6,  // The indices are one list as group_ids sorted it, and `permutation` is its order.
};

// Rows that are looked up and scaled on their way, instead of lying in order. Only for sums.
struct WeightedRows {
  Array sources;            // Along the axis of `updates`.
  bool counts_back;         // A negative source counts from the end. Otherwise it is skipped.
  Array weights;            // In the type that `updates` is summed in.
  Pack<kVectorBytes> fill;  // What a source out of range reads.
};

// out[..., indices[..., j, ...], ...] is the reduction of updates[..., j, ...] over j, and over
// each axis on which `out` has size 1. Inputs broadcast.
struct Scatter {
  // `out` has the dtype of `updates`. A sum of f32 updates may also be added to a half-precision
  // operand.
  Array updates, indices, out;
  std::optional<WeightedRows> weighted;
  // What the terms are combined with: null, `out` itself or an array like it.
  const std::byte* operand = nullptr;
  int axis = 0;
  Mode mode = Mode::kDrop;
  Order order = Order::kAny;
  Reduction reduction = Reduction::kSum;
  std::byte* permutation = nullptr;

  // Whether equal indices are consecutive.
  bool is_sorted() const { return order != Order::kAny && order != Order::kUnique; }
};

// The width in which terms of this width are accumulated. Last-write also keeps a flag.
constexpr int accumulator_bytes(Reduction reduction, int term_bytes) {
  return reduction == Reduction::kLast ? max(2 * term_bytes, 4) : max(term_bytes, 4);
}

// The arrays that a term has an offset in.
enum Operand { kOut, kIndex, kUpdate, kSource, kWeight, kOperands };

// An element that the kernels take in parts, such as a complex number, counts as one more axis.
struct Problem : Scatter {
  using Axis = Layout<kOperands>::Axis;

  // Of the terms, innermost first. The output's stride is 0 along those that are reduced.
  std::vector<Axis> axes;
  int indexed_axis;     // In `axes`.
  int parts;            // Of each element.
  DType dtype;          // Of a term.
  int64_t step;         // In the output, from one position of the indexed axis to the next.
  int64_t source_step;  // The same in `updates`, for weighted rows.

  explicit Problem(const Scatter& scatter);

  int64_t axis_size() const { return out.shape[axis]; }
  int64_t outputs() const { return out.shape.count() * parts; }
  int64_t terms() const;
  int accumulator_bytes() const { return scatter::accumulator_bytes(reduction, dtype.bytes); }

  // Whether 32 bits can number the elements of each array, and the terms.
  bool has_32_bit_terms() const;
};

// The same terms as batches of entries, each of `width` columns. Batches share their indices.
struct RowLayout {
  int64_t width = 1;
  int64_t column_stride = 1;  // In the updates; 0 where they are broadcast along a row.
  Layout<2> batches;          // To an element of the output and of the updates.
  Layout<kOperands> entries;  // The output and the updates are counted in rows.
  bool fits;                  // Whether these have few enough axes for the kernels.
  bool has_32_bit_rows;       // Whether 32 bits can number the rows of each array, and the entries.

  explicit RowLayout(const Problem& problem);

  int64_t update_row_size() const { return column_stride ? width : 1; }

  bool has_vectors(int element_bytes) const {
    return column_stride == 1 && width * element_bytes % kVectorBytes == 0;
  }

  // With Order::kAllZero: the axis along which entries go to the same row of the output.
  Problem::Axis bag() const { return entries[0].strides[kOut] == 0 ? entries[0] : Problem::Axis{}; }
};

}  // namespace gpuops::scatter

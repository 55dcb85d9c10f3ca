// The terms of a scatter of rows: for each entry, the output row that it names and the row it adds.
#pragma once

#include "kernels/scatter/lookup.cuh"
#include "kernels/scatter/pairs.h"

namespace gpuops {

// A scatter as batches of entries that each add `width` columns. Batches share their indices.
struct RowLayout {
  int64_t width = 1;
  int64_t column_stride = 1;  // In the updates; 0 where they are broadcast along a row.
  Layout<2> batches;          // To an element of the output and of the updates.
  Layout<kOperands> entries;  // The output and the updates are counted in rows.
  bool fits;

  int64_t update_row_size() const { return column_stride ? width : 1; }

  bool has_vectors(int element_bytes) const {
    return column_stride == 1 && width * element_bytes % kVectorBytes == 0;
  }

  explicit RowLayout(const ScatterJob& job) {
    Layout<2> windows;
    const auto is_window = [](const auto& strides) {
      return strides[kOut] != 0 && strides[kIndex] == 0 && strides[kSource] == 0 &&
             strides[kWeight] == 0;
    };
    for (const auto& [size, strides] : job.axes) {
      if (is_window(strides)) windows.add({size, {strides[kOut], strides[kUpdate]}});
    }
    // A row lies inside the indexed axis, unless that has size 1, and inside every summed one.
    const auto row = windows[0];
    const auto is_outside_row = [&](const auto& axis) {
      return axis.size == 1 || is_window(axis.strides) || axis.strides[kUpdate] % row.size == 0;
    };
    const bool has_rows = row.strides[0] == 1 &&
                          (job.step % row.size == 0 || job.out.shape[job.axis] == 1) &&
                          (row.strides[1] == 0 ||
                           (row.strides[1] == 1 && std::ranges::all_of(job.axes, is_outside_row)));
    if (has_rows) width = row.size, column_stride = row.strides[1];
    batches = has_rows ? windows.outer() : windows;
    // Sorted indices give each output row one run of entries if the summed axes go innermost. A
    // sort reads the entries in the order of memory.
    for (const bool summed : {true, false}) {
      for (auto [size, strides] : job.axes) {
        if (is_window(strides) || (job.is_presorted() && strides[kOut] == 0) != summed) continue;
        strides[kOut] /= width;
        strides[kUpdate] /= update_row_size();
        entries.add({size, strides});
      }
    }
    fits = windows.fits() && entries.fits();
  }
};

// The updates, from the first batch on.
template <class T>
struct UpdateRows {
  const T* data;
  int64_t width, row_size;
  uint32_t column_stride;

  UpdateRows(const ScatterJob& job, const RowLayout& layout)
      : data(reinterpret_cast<const T*>(job.updates.data)),
        width(layout.width),
        row_size(layout.update_row_size()),
        column_stride(layout.column_stride) {}

  __device__ const T* at(uint64_t row, int64_t column) const {
    return data + row * row_size + column * column_stride;
  }
};

template <class Offset>
struct Entries {
  Offset count;
  Indices indices;
  Offset rows_per_position;
  Pairs<Offset, Offset> sorted{};  // Keys and entry numbers; null if the entries are in order.
  Lookup<Offset> lookup;
  Indexer<Offset, kOperands> offsets;

  Entries(const ScatterJob& job, const RowLayout& layout)
      : count(layout.entries.count()),
        indices(job.positions()),
        rows_per_position(ceil_div(job.step, layout.width)),
        lookup(job, layout.update_row_size()),
        offsets(layout.entries) {}

  // A key is the output row, or kOutside.
  template <int N>
  __device__ void read_keys(const Offsets<Offset, kOperands> (&at)[N], Offset (&keys)[N]) const {
    Offset index_at[N];
#pragma unroll
    for (int i = 0; i < N; ++i) index_at[i] = at[i][kIndex];
    indices.positions(index_at, keys);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (keys[i] != kOutside<Offset>) keys[i] = keys[i] * rows_per_position + at[i][kOut];
    }
  }

  // The entries at these places of the sorted order, which are below `count`. `use(rows, scales)`
  // runs before the keys are waited for, so that loads which it starts overlap theirs.
  template <bool kWeighted, class S, int N, class Use>
  __device__ void read(const Offset (&places)[N], Offset (&keys)[N], Use use) const {
    Offset numbers[N], rows[N];
    S scales[N];
#pragma unroll
    for (int i = 0; i < N; ++i) numbers[i] = places[i];
    if (sorted.keys) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        numbers[i] = sorted.values[places[i]];
        keys[i] = sorted.keys[places[i]];
      }
    }
    Offsets<Offset, kOperands> at[N];
    offsets(numbers, at);
#pragma unroll
    for (int i = 0; i < N; ++i) rows[i] = at[i][kUpdate];
    if constexpr (kWeighted) lookup.read(at, rows, scales);
    use(rows, scales);
    if (!sorted.keys) read_keys(at, keys);
  }

  __device__ Offset key_at(Offset place) const {
    Offset key[1];
    read<false, int>({place}, key, [](const auto&...) {});
    return key[0];
  }
};

}  // namespace gpuops

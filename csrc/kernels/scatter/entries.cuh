// Reads the entries of a scatter: for each, the output row that it names and the row that it sends.
#pragma once

#include "kernels/scatter/lookup.cuh"

namespace gpuops::scatter {

template <class Key, class Value>
struct Pairs {
  Key* keys;
  Value* values;
};

// The updates, from the first batch on.
template <class T>
struct UpdateRows {
  const T* data;
  int64_t width, row_size;
  uint32_t column_stride;

  UpdateRows(const Job& job, const RowLayout& layout)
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

  Entries(const Job& job, const RowLayout& layout)
      : count(layout.entries.count()),
        indices(job.positions()),
        rows_per_position(ceil_div(job.step, layout.width)),
        lookup(job, layout.update_row_size()),
        offsets(layout.entries) {
    if (job.order == Order::kGrouped)
      sorted = {reinterpret_cast<Offset*>(job.indices.data),
                reinterpret_cast<Offset*>(job.permutation)};
  }

  // An entry's key is the output row that it names, or kOutside.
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
  // is called before the keys arrive, so that the loads which it starts overlap theirs.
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

}  // namespace gpuops::scatter

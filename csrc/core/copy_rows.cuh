// Writes a dense array of equal rows, each a contiguous piece of a source array with fill around
// it.
//
// The flat output is tiled in vectors, whatever the width of a row, so short rows fill a warp and
// every store is aligned. `Rows::locate(rows, sources)` says where N rows come from, after
// `Rows::prepare()`, if there is one, has run once in the thread.
#pragma once

#include "core/divisor.h"
#include "core/launch.cuh"
#include "core/source.h"

namespace gpuops {

// Byte c of the row is source[origin + c] for c in [begin, end). Each may wrap below zero.
template <class Offset>
struct RowSource {
  Offset origin, begin, end;
};

template <class Offset>
struct RowCopy {
  Source<Offset> source;
  std::byte* out;
  Offset out_bytes;
  Divisor<Offset> row_bytes;
  Pack<kVectorBytes> fill;

  RowCopy(const Array& source, const Array& out, int64_t row_bytes, Pack<kVectorBytes> fill)
      : source(source), out(out.data), out_bytes(out.bytes()), row_bytes(row_bytes), fill(fill) {}
};

namespace copy_rows_detail {

// Two vectors a thread keep DRAM busy; four cost occupancy and gain nothing.
constexpr int kUnroll = 2;

// The part of one output vector that one row supplies.
struct Piece {
  Window<kVectorBytes> window;
  int begin, end;

  // `column` is that of the vector's first byte, and wraps below zero for rows that start later.
  template <class Offset>
  __device__ static Piece fetch(const Source<Offset>& source, RowSource<Offset> from,
                                Offset column) {
    using Signed = std::make_signed_t<Offset>;
    const int begin = clamp<Signed>(from.begin - column, 0, kVectorBytes);
    const int end = clamp<Signed>(from.end - column, 0, kVectorBytes);
    return {source.template fetch<kVectorBytes>(from.origin + column, begin, end), begin, end};
  }

  __device__ void add_to(Pack<kVectorBytes>& vector) const {
    vector.blend(window.aligned(), begin, end);
  }
};

// kAligned promises that rows are whole, aligned vectors, and that each is either all copied or all
// fill, in which case its `end` is 0.
template <class Rows, class Offset, bool kAligned>
__global__ void __launch_bounds__(kBlockThreads) copy_rows(Rows rows, RowCopy<Offset> copy) {
  Offset at[kUnroll], row[kUnroll], column[kUnroll];
  const Offset last_vector = (copy.out_bytes - 1) / kVectorBytes;
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    const auto vector = FlatTiling<kUnroll>::template item<Offset>(blockIdx.x, threadIdx.x, i);
    at[i] = vector * kVectorBytes;
    const auto place = copy.row_bytes.divide(min(vector, last_vector) * kVectorBytes);
    row[i] = place.quotient;
    column[i] = place.remainder;
  }
  if constexpr (requires { rows.prepare(); }) rows.prepare();
  RowSource<Offset> sources[kUnroll];
  rows.locate(row, sources);

  if constexpr (kAligned) {
    Pack<kVectorBytes> vectors[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      vectors[i] = copy.fill;
      if (sources[i].end != 0) {
        vectors[i] = Pack<kVectorBytes>::load(copy.source.data() + (sources[i].origin + column[i]));
      }
    }
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (at[i] < copy.out_bytes) vectors[i].store(copy.out + at[i]);
    }
  } else {
    Piece first[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) first[i] = Piece::fetch(copy.source, sources[i], column[i]);
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (at[i] >= copy.out_bytes) return;
      Pack<kVectorBytes> vector = copy.fill;
      first[i].add_to(vector);
      // Further rows mostly hit in L1: the next lane has just fetched their start.
      const Offset bytes = min<Offset>(copy.out_bytes - at[i], kVectorBytes);
      const Offset row_bytes = copy.row_bytes.value();
#pragma unroll 1
      for (Offset start = row_bytes - column[i]; start < bytes; start += row_bytes) {
        RowSource<Offset> from[1];
        rows.locate({++row[i]}, from);
        Piece::fetch(copy.source, from[0], Offset{0} - start).add_to(vector);
      }
      vector.store_up_to(copy.out + at[i], bytes);
    }
  }
}

template <int kBytes, class Rows, class Offset>
__global__ void __launch_bounds__(kBlockThreads) copy_elements(Rows rows, RowCopy<Offset> copy) {
  using Signed = std::make_signed_t<Offset>;
  constexpr int kElements = kVectorBytes / kBytes;
  const Offset at = FlatTiling<1>::item<Offset>(blockIdx.x, threadIdx.x, 0) * kVectorBytes;
  if (at >= copy.out_bytes) return;
  Offset row[kElements];
  Signed column[kElements];
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    const auto place = copy.row_bytes.divide(min<Offset>(at + i * kBytes, copy.out_bytes - kBytes));
    row[i] = place.quotient;
    column[i] = place.remainder;
  }
  if constexpr (requires { rows.prepare(); }) rows.prepare();
  RowSource<Offset> sources[kElements];
  rows.locate(row, sources);
  Pack<kVectorBytes> vector;
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    const bool exists = Signed(sources[i].begin) <= column[i] && column[i] < Signed(sources[i].end);
    vector.set(
        i, exists ? Pack<kBytes>::load(copy.source.data() + Offset(sources[i].origin + column[i]))
                  : to_pack(copy.fill.template get<UnsignedOf<kBytes>>(0)));
  }
  vector.store_up_to(copy.out + at, copy.out_bytes - at);
}

}  // namespace copy_rows_detail

// For rows of a few elements, of which a vector spans so many that reading them in turn is slow.
template <int kBytes, class Rows, class Offset>
cudaError_t copy_short_rows(const Rows& rows, const RowCopy<Offset>& copy, cudaStream_t stream) {
  const int64_t vectors = ceil_div<int64_t>(copy.out_bytes, kVectorBytes);
  return launch(copy_rows_detail::copy_elements<kBytes, Rows, Offset>,
                {FlatTiling<1>::blocks(vectors)}, stream, rows, copy);
}

template <bool kAligned, class Rows, class Offset>
cudaError_t copy_rows(const Rows& rows, const RowCopy<Offset>& copy, cudaStream_t stream) {
  const int64_t vectors = ceil_div<int64_t>(copy.out_bytes, kVectorBytes);
  return launch(copy_rows_detail::copy_rows<Rows, Offset, kAligned>,
                {FlatTiling<copy_rows_detail::kUnroll>::blocks(vectors)}, stream, rows, copy);
}

}  // namespace gpuops

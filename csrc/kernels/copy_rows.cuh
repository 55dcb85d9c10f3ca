// Writes a dense array of equal rows, each of them one run of a source array with fill around it.
//
// The flat output is tiled in vectors, whatever the width of a row, so short rows fill a warp and
// every store is aligned. `Rows::locate(rows, runs)` says where N rows come from, after
// `Rows::prepare()`, if there is one, has run once in the thread.
#pragma once

#include "core/divisor.h"
#include "core/launch.cuh"
#include "core/source.h"

namespace gpuops {

// Byte c of the row is source[origin + c] for c in [begin, end). Each may wrap below zero.
template <class Offset>
struct Run {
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
  __device__ static Piece fetch(const Source<Offset>& source, Run<Offset> run, Offset column) {
    using Signed = std::make_signed_t<Offset>;
    const int begin = clamp<Signed>(run.begin - column, 0, kVectorBytes);
    const int end = clamp<Signed>(run.end - column, 0, kVectorBytes);
    return {source.template fetch<kVectorBytes>(run.origin + column, begin, end), begin, end};
  }

  __device__ void add_to(Pack<kVectorBytes>& vector) const {
    vector.blend(window.aligned(), begin, end);
  }
};

// kAligned promises that rows are whole, aligned vectors, and that a run is all of its row or ends
// at 0.
template <class Rows, class Offset, bool kAligned>
__global__ void __launch_bounds__(kBlockThreads) copy_rows(Rows rows, RowCopy<Offset> copy) {
  Offset at[kUnroll], row[kUnroll], column[kUnroll];
  const Offset last_vector = (copy.out_bytes - 1) / kVectorBytes;
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    const auto vector = FlatTiling<kUnroll>::template item<Offset>(blockIdx.x, threadIdx.x, i);
    at[i] = vector * kVectorBytes;
    const auto place = copy.row_bytes.divide(lesser(vector, last_vector) * kVectorBytes);
    row[i] = place.quotient;
    column[i] = place.remainder;
  }
  if constexpr (requires { rows.prepare(); }) rows.prepare();
  Run<Offset> runs[kUnroll];
  rows.locate(row, runs);

  if constexpr (kAligned) {
    Pack<kVectorBytes> vectors[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      vectors[i] = copy.fill;
      if (runs[i].end != 0) {
        vectors[i] = Pack<kVectorBytes>::load(copy.source.data() + (runs[i].origin + column[i]));
      }
    }
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (at[i] < copy.out_bytes) vectors[i].store(copy.out + at[i]);
    }
  } else {
    Piece first[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) first[i] = Piece::fetch(copy.source, runs[i], column[i]);
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      if (at[i] >= copy.out_bytes) return;
      Pack<kVectorBytes> vector = copy.fill;
      first[i].add_to(vector);
      // Further rows mostly hit in L1: the next lane has just fetched their start.
      const Offset bytes = lesser<Offset>(copy.out_bytes - at[i], kVectorBytes);
      const Offset row_bytes = copy.row_bytes.value();
#pragma unroll 1
      for (Offset start = row_bytes - column[i]; start < bytes; start += row_bytes) {
        Run<Offset> run[1];
        rows.locate({++row[i]}, run);
        Piece::fetch(copy.source, run[0], Offset{0} - start).add_to(vector);
      }
      vector.store_up_to(copy.out + at[i], bytes);
    }
  }
}

template <int kBytes, class Rows, class Offset>
__global__ void __launch_bounds__(kBlockThreads) copy_elements(Rows rows, RowCopy<Offset> copy) {
  using Signed = std::make_signed_t<Offset>;
  constexpr int kLanes = kVectorBytes / kBytes;
  const Offset at = FlatTiling<1>::item<Offset>(blockIdx.x, threadIdx.x, 0) * kVectorBytes;
  if (at >= copy.out_bytes) return;
  Offset row[kLanes];
  Signed column[kLanes];
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    const auto place =
        copy.row_bytes.divide(lesser<Offset>(at + i * kBytes, copy.out_bytes - kBytes));
    row[i] = place.quotient;
    column[i] = place.remainder;
  }
  if constexpr (requires { rows.prepare(); }) rows.prepare();
  Run<Offset> runs[kLanes];
  rows.locate(row, runs);
  Pack<kVectorBytes> vector;
#pragma unroll
  for (int i = 0; i < kLanes; ++i) {
    const bool exists = Signed(runs[i].begin) <= column[i] && column[i] < Signed(runs[i].end);
    vector.set(i, exists
                      ? Pack<kBytes>::load(copy.source.data() + Offset(runs[i].origin + column[i]))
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

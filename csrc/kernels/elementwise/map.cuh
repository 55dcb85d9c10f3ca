// Writes an operation's result over broadcast inputs, a vector at a time.
#pragma once

#include <optional>

#include "core/broadcast.cuh"
#include "core/launch.cuh"

namespace gpuops::elementwise {

// Two vectors a thread keep DRAM busy at full occupancy.
constexpr int kUnroll = 2;

// A tuple would start as zeros, which costs the shortest kernels a few percent.
template <class T>
union Uninitialized {
  T value;
  __device__ Uninitialized() {}
};

template <class Op, class Reader>
__global__ void __launch_bounds__(kBlockThreads) map(Op op, Reader reader, std::byte* out) {
  using Offset = decltype(reader.count());
  constexpr Offset kWidth = sizeof(typename Reader::Result);
  const auto first_element = [](int step) {
    return FlatTiling<kUnroll>::item<Offset>(blockIdx.x, threadIdx.x, step) * Reader::kElements;
  };
  Uninitialized<typename Reader::Packs> packs[kUnroll];
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    if (first_element(i) >= reader.count()) break;
    packs[i].value = reader.start(first_element(i));
  }
  const auto prepared = [&] {
    if constexpr (requires { op.prepare(); }) {
      return op.prepare();
    } else {
      return op;
    }
  }();
#pragma unroll
  for (int i = 0; i < kUnroll; ++i) {
    const Offset at = first_element(i);
    if (at >= reader.count()) break;
    reader.apply(reader.finish(at, packs[i].value), prepared)
        .store_up_to(out + at * kWidth, (reader.count() - at) * kWidth);
  }
}

// Long misaligned rows of narrow elements take longer in index arithmetic than in DRAM. A thread
// then takes several vectors that share that arithmetic. Blocks are small, because a warp that
// spans two rows is slow, and its whole block would wait for it.
constexpr int kRepeats = 4, kRepeatThreads = 64;

template <class Op, class Reader>
__global__ void __launch_bounds__(kRepeatThreads, 1024 / kRepeatThreads)
    map_repeated(Op op, Reader reader, Repeat<uint32_t, Reader::kInputs> repeat, std::byte* out) {
  constexpr uint32_t kWidth = sizeof(typename Reader::Result);
  const uint32_t first = (blockIdx.x * blockDim.x + threadIdx.x) * Reader::kElements;
  if (first >= repeat.step) return;
  typename Reader::Packs packs[kRepeats];
#pragma unroll
  for (int i = 0; i < kRepeats; ++i) {
    const uint32_t at = first + i * repeat.step;
    packs[i] = reader.start(at < reader.count() ? at : first);
  }
  reader.read_repeated(first, repeat, packs);
#pragma unroll
  for (int i = 0; i < kRepeats; ++i) {
    const uint32_t at = first + i * repeat.step;
    if (at < reader.count())
      reader.apply(packs[i], op).store_up_to(out + at * kWidth, (reader.count() - at) * kWidth);
  }
}

// Cuts the outermost axis into kRepeats parts of whole vectors, where that pays.
template <int N>
std::optional<Repeat<uint32_t, N>> plan_repeat(const Layout<N>& layout, int elements) {
  constexpr int64_t kMinVectors = 1 << 16, kMinRowVectors = 16;
  const auto outermost = layout[layout.rank() - 1];
  const int64_t inner = layout.count() / outermost.size,
                period = elements / std::gcd(inner, elements);
  const int64_t part = round_up(ceil_div(outermost.size, kRepeats), period);
  bool shares_a_row = false;
  for (int i = 0; i < N; ++i)
    shares_a_row |= layout[0].strides[i] != 0 && outermost.strides[i] == 0;
  const bool has_long_misaligned_rows =
      layout[0].size % elements != 0 && layout[0].size >= kMinRowVectors * elements;
  const bool cuts_evenly = (kRepeats - 1) * part < outermost.size;
  if (!shares_a_row || !has_long_misaligned_rows || !cuts_evenly ||
      layout.count() < kMinVectors * elements)
    return {};
  Repeat<uint32_t, N> repeat{uint32_t(part * inner)};
  for (int i = 0; i < N; ++i) repeat.input_steps.of[i] = part * outermost.strides[i];
  return repeat;
}

// A range of an array's outermost long axis. An array that is broadcast along that stays whole.
class Slice {
 public:
  Slice(const Array& whole, int axis, int64_t first, int64_t count)
      : whole_(whole), sizes_(whole.shape.sizes.begin(), whole.shape.sizes.end()) {
    whole_.data += first * whole.shape.broadcast_stride(axis) * whole.dtype.bytes;
    if (whole.shape[axis] != 1) sizes_[sizes_.size() - 1 - axis] = count;
  }

  Array array() const { return {whole_.data, whole_.dtype, {sizes_}}; }

 private:
  Array whole_;
  std::vector<int64_t> sizes_;
};

// Index arithmetic in 64 bits takes longer than DRAM does, so a huge broadcast is done in slices
// of its outermost axis. Returns their length, which keeps them aligned, or 0 if none would help.
template <class... Arrays>
int64_t slice_length(int axis, const Array& out, const Arrays&... inputs) {
  constexpr int64_t kSliceBytes = 1 << 30;
  const int64_t width = std::max({out.dtype.bytes, inputs.dtype.bytes...});
  if (fits_32_bits(out.shape.count() * width) || broadcast_layout(out.shape, inputs...).rank() < 2)
    return 0;
  const auto step = [&](const Array& x) { return x.shape.broadcast_stride(axis) * x.dtype.bytes; };
  const int64_t period = kVectorBytes / alignment_of((step(out) | ... | step(inputs)));
  const int64_t length = round_up(ceil_div(kSliceBytes, out.shape.stride(axis) * width), period);
  return length < out.shape[axis] ? length : 0;
}

// Each input has the dtype that the operation names for it, and `out` is their broadcast. If the
// operation has `prepare()`, each thread calls that once and applies what it returns.
template <class Op, class... Arrays>
cudaError_t launch_map(const Op& op, const Array& out, cudaStream_t stream,
                       const Arrays&... inputs) {
  int axis = out.shape.rank() - 1;
  while (axis > 0 && out.shape[axis] == 1) --axis;
  if (const int64_t length = slice_length(axis, out, inputs...)) {
    for (int64_t first = 0; first < out.shape[axis]; first += length) {
      const auto slice = [&](const Array& x) {
        return Slice(x, axis, first, min(length, out.shape[axis] - first));
      };
      GPUOPS_TRY(launch_map(op, slice(out).array(), stream, slice(inputs).array()...));
    }
    return cudaSuccess;
  }
  const auto launch_with = [&]<class Reader>(const Reader& reader) {
    if constexpr (Reader::kReadsByRow && sizeof(reader.count()) == sizeof(uint32_t)) {
      if (const auto repeat =
              plan_repeat(broadcast_layout(out.shape, inputs...), Reader::kElements)) {
        return launch(map_repeated<Op, Reader>,
                      {ceil_div(repeat->step / Reader::kElements, kRepeatThreads), kRepeatThreads},
                      stream, op, reader, *repeat, out.data);
      }
    }
    const int64_t vectors = ceil_div<int64_t>(reader.count(), Reader::kElements);
    return launch(map<Op, Reader>, {FlatTiling<kUnroll>::blocks(vectors)}, stream, op, reader,
                  out.data);
  };
  return dispatch_reader<typename Op::Signature>(out.shape, launch_with, inputs...);
}

}  // namespace gpuops::elementwise

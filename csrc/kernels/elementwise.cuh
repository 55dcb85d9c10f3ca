// The elementwise engine: applies an operation to broadcast inputs, a vector of output a thread.
//
// An operation names its types and maps packs of lanes:
//   using Signature = Out(In...);
//   Pack<...> operator()(Pack<...>... inputs) const;
// If it has `prepare()`, each thread calls that once and applies what it returns.
#pragma once

#include <utility>

#include "core/dispatch.h"
#include "core/launch.cuh"
#include "core/layout.h"
#include "core/source.h"

namespace gpuops {

template <class Out, class... In>
inline constexpr int kLanesOf = kVectorBytes / std::max({sizeof(Out), sizeof(In)...});

// The operation that applies a scalar function to each lane.
template <class Function, class Out, class... In>
struct Lanewise {
  using Signature = Out(In...);
  static constexpr int kLanes = kLanesOf<Out, In...>;

  Function function;

  __device__ auto operator()(const Pack<kLanes * sizeof(In)>&... inputs) const {
    Pack<kLanes * sizeof(Out)> result;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      result.set(i, to_pack(Out(function(inputs.template get<In>(i)...))));
    }
    return result;
  }
};

namespace elementwise_detail {

// Two vectors a thread keep DRAM busy at full occupancy.
constexpr int kUnroll = 2;

enum class Access : uint32_t {
  kDense,   // Shaped like the output.
  kAlong,   // Broadcast, and contiguous along the innermost axis.
  kAcross,  // Constant along the innermost axis.
};

template <class Offset>
struct Input {
  Source<Offset> source;
  Access access;
};

template <class Offset, int N>
struct Job {
  Input<Offset> inputs[N];
  std::byte* out;
  Offset count;
  Divisor<Offset> row_size;
  Indexer<Offset, N> rows;
};

// A tuple that device code can index by a constant.
template <size_t I, class T>
struct Slot {
  T value;
};

template <class... Slots>
struct Tuple : Slots... {};

template <size_t I, class T>
__device__ T& slot(Slot<I, T>& tuple) {
  return tuple.value;
}

template <class Signature, class Sequence>
struct Engine;

template <class Out, class... In, size_t... I>
struct Engine<Out(In...), std::index_sequence<I...>> {
  static constexpr int kInputs = sizeof...(In), kLanes = kLanesOf<Out, In...>;

  template <class T>
  using Lanes = Pack<kLanes * sizeof(T)>;
  using Packs = Tuple<Slot<I, Lanes<In>>...>;

  template <class T, class Offset>
  __device__ static Lanes<T> splat(const Input<Offset>& input, Offset at) {
    return Lanes<T>::splat(Pack<sizeof(T)>::load(input.source.data() + at * sizeof(T)));
  }

  // A vector of up to four lanes spans at most two rows, and a load for each lane is cheapest.
  template <class Offset>
  __device__ static void read_by_lane(const Job<Offset, kInputs>& job, Offset at, Packs& packs) {
    const auto [row, column] = job.row_size.divide(at);
    const Offset in_row = job.row_size.value() - column;
    const auto origins = job.rows(row);
    // Past the last row lie only lanes that are not stored, and the first row stands in.
    const auto next_origins = job.rows(in_row < job.count - at ? row + 1 : 0);
    const auto read = [&]<int kWidth>(const Input<Offset>& input, Offset origin, Offset next,
                                      auto& pack) {
      if (input.access == Access::kDense) return;
      const Offset step = input.access == Access::kAlong;
      origin += column * step;
      next -= in_row * step;
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        const Offset element = (i == 0 || i < in_row ? origin : next) + i * step;
        pack.set(i, Pack<kWidth>::load(input.source.data() + element * kWidth));
      }
    };
    (read.template operator()<sizeof(In)>(job.inputs[I], origins[I], next_origins[I],
                                          slot<I>(packs)),
     ...);
  }

  // Lanes [first, last) of a vector whose lane 0 would be at `column` of the row at `origin`.
  template <class T, class Offset>
  __device__ static Lanes<T> read_run(const Input<Offset>& input, Offset origin, Offset column,
                                      int first, int last) {
    constexpr int kWidth = sizeof(T);
    if (input.access != Access::kAlong) return splat<T>(input, origin);
    return input.source
        .template fetch<kLanes * kWidth>((origin + column) * kWidth, first * kWidth, last * kWidth)
        .template aligned<kWidth>();
  }

  // A vector of more lanes is put together from one misaligned read for each row that it spans.
  template <class Offset>
  __device__ static void read_by_row(const Job<Offset, kInputs>& job, Offset at, Packs& packs) {
    auto [row, column] = job.row_size.divide(at);
    const Offset row_size = job.row_size.value(), lanes = lesser<Offset>(job.count - at, kLanes);
    Offset end = row_size - column;
    auto origins = job.rows(row);
    const auto broadcasts = [&](int input) { return job.inputs[input].access != Access::kDense; };
    ((broadcasts(I) ? void(slot<I>(packs) = read_run<In>(job.inputs[I], origins[I], column, 0,
                                                         lesser(end, lanes)))
                    : void()),
     ...);
#pragma unroll 1
    for (; end < lanes; end += row_size) {
      origins = job.rows(++row);
      const int first = end, last = lesser(end + row_size, lanes);
      ((broadcasts(I) ? slot<I>(packs).blend(
                            read_run<In>(job.inputs[I], origins[I], Offset{0} - end, first, last),
                            first * sizeof(In), kLanes * sizeof(In))
                      : void()),
       ...);
    }
  }

  // Dense inputs come from DRAM, so all their loads start first; broadcast ones hit in cache.
  template <bool kBroadcasts, class Op, class Offset>
  __device__ static void run(const Op& op, const Job<Offset, kInputs>& job) {
    const auto first_element = [](int step) {
      return FlatTiling<kUnroll>::template item<Offset>(blockIdx.x, threadIdx.x, step) * kLanes;
    };
    const auto read_flat = [&]<class T>(const Input<Offset>& input, Offset at) {
      if (input.access == Access::kDense) {
        return input.source.template load_up_to<kLanes * sizeof(T)>(
            at * Offset{sizeof(T)}, (job.count - at) * Offset{sizeof(T)});
      }
      return kBroadcasts ? Lanes<T>{} : splat<T>(input, Offset{0});
    };
    Packs packs[kUnroll];
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      const Offset at = first_element(i);
      if (at >= job.count) break;
      ((slot<I>(packs[i]) = read_flat.template operator()<In>(job.inputs[I], at)), ...);
    }
    const auto apply = [&] {
      if constexpr (requires { op.prepare(); }) {
        return op.prepare();
      } else {
        return op;
      }
    }();
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      const Offset at = first_element(i);
      if (at >= job.count) break;
      if constexpr (kBroadcasts && kLanes <= 4) {
        read_by_lane(job, at, packs[i]);
      } else if constexpr (kBroadcasts) {
        read_by_row(job, at, packs[i]);
      }
      apply(slot<I>(packs[i])...)
          .store_up_to(job.out + at * sizeof(Out), (job.count - at) * Offset{sizeof(Out)});
    }
  }
};

template <class Op, int N>
using EngineFor = Engine<typename Op::Signature, std::make_index_sequence<N>>;

template <class Op, class Offset, int N, bool kBroadcasts>
__global__ void __launch_bounds__(kBlockThreads) elementwise(Op op, Job<Offset, N> job) {
  EngineFor<Op, N>::template run<kBroadcasts>(op, job);
}

}  // namespace elementwise_detail

// Each input has the dtype that the operation names for it, and broadcasts to `out`.
template <class Op, class... Arrays>
cudaError_t elementwise(const Op& op, const Array& out, cudaStream_t stream,
                        const Arrays&... inputs) {
  using namespace elementwise_detail;
  constexpr int N = sizeof...(inputs);
  const auto layout = Layout<N>::of(
      out.shape, [&](int axis) { return std::array{inputs.shape.broadcast_stride(axis)...}; });
  if (!layout.fits()) return cudaErrorNotSupported;
  const int64_t count = out.shape.count();
  const auto access = [&](const Array& input) {
    if (input.shape.count() == count) return Access::kDense;
    int innermost = 0;
    while (out.shape[innermost] == 1) ++innermost;
    return input.shape[innermost] == 1 ? Access::kAcross : Access::kAlong;
  };
  const auto run = [&]<class Offset, bool kBroadcasts>() {
    const Job<Offset, N> job{{{Source<Offset>(inputs), access(inputs)}...},
                             out.data,
                             Offset(count),
                             Divisor<Offset>(layout[0].size),
                             Indexer<Offset, N>(layout.outer())};
    const int64_t vectors = ceil_div<int64_t>(count, EngineFor<Op, N>::kLanes);
    return launch(elementwise_detail::elementwise<Op, Offset, N, kBroadcasts>,
                  {FlatTiling<kUnroll>::blocks(vectors)}, stream, op, job);
  };
  return dispatch_offset({out.bytes(), inputs.bytes()...}, [&]<class Offset>() {
    if constexpr (N > 1) {
      if (layout.rank() > 1) return run.template operator()<Offset, true>();
    }
    return run.template operator()<Offset, false>();
  });
}

}  // namespace gpuops

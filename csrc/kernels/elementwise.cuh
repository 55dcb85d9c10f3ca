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

enum class Access : uint8_t {
  kDense,   // Shaped like the output.
  kScalar,  // One element.
  kAlong,   // Broadcast, and contiguous along the innermost axis.
  kAcross,  // Broadcast, and constant along the innermost axis.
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

// One input's lanes of one output vector.
template <class T, int kLanes, bool kBroadcasts>
struct Lanes {
  static constexpr int kWidth = sizeof(T), kBytes = kLanes * kWidth;

  Window<kBytes> window;

  // Starts the loads for the lanes from `first` on, which begin at `column` of the row at `origin`
  // and of which `in_row` belong to that row; `left` elements of the output remain from lane 0.
  template <class Offset>
  __device__ void fetch(const Input<Offset>& input, Offset at, Offset left, Offset origin,
                        Offset column, int first, int last) {
    const Source<Offset>& source = input.source;
    window = {};
    if (input.access == Access::kDense) {
      window.low = bit_cast<decltype(window.low)>(
          source.template load_up_to<kBytes>(at * kWidth, left * kWidth));
    } else if (kBroadcasts && input.access == Access::kAlong) {
      window = source.template fetch<kBytes>((origin + column) * kWidth, first * kWidth, last * kWidth);
    } else {
      const auto value = Pack<kWidth>::load(source.data() + origin * kWidth);
      for (int i = 0; i < value.kWords; ++i) window.low.words[i] = value.words[i];
    }
  }

  __device__ Pack<kBytes> get(Access access) const {
    if (access == Access::kScalar || access == Access::kAcross) {
      Pack<kWidth> value;
      for (int i = 0; i < value.kWords; ++i) value.words[i] = window.low.words[i];
      return Pack<kBytes>::splat(value);
    }
    if (kBroadcasts && window.shift != 0) return window.template aligned<kWidth>();
    return bit_cast<Pack<kBytes>>(window.low);
  }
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

  // Adds the lanes that lie in later rows than the vector's first.
  template <class Offset, class Packs>
  __device__ static void add_later_rows(const Job<Offset, kInputs>& job, Offset row, Offset first,
                                        Offset lanes, Packs& packs) {
#pragma unroll 1
    for (; first < lanes; first += job.row_size.value()) {
      const auto origins = job.rows(++row);
      const int last = lesser(first + job.row_size.value(), lanes);
      const auto add = [&](auto part, const Input<Offset>& input, Offset origin, auto& pack) {
        if (input.access == Access::kDense || input.access == Access::kScalar) return;
        part.template fetch<Offset>(input, 0, kLanes, origin, Offset{0} - first, first, last);
        pack.blend(part.get(input.access), first * part.kWidth, part.kBytes);
      };
      (add(Lanes<In, kLanes, true>{}, job.inputs[I], origins[I], slot<I>(packs)), ...);
    }
  }

  template <bool kBroadcasts, int kUnroll, class Op, class Offset>
  __device__ static void run(const Op& op, const Job<Offset, kInputs>& job) {
    Tuple<Slot<I, Lanes<In, kLanes, kBroadcasts>>...> fetched[kUnroll];
    Offset row[kUnroll], in_row[kUnroll];
    const auto first_element = [](int step) {
      return FlatTiling<kUnroll>::template item<Offset>(blockIdx.x, threadIdx.x, step) * kLanes;
    };
#pragma unroll
    for (int i = 0; i < kUnroll; ++i) {
      const Offset at = first_element(i), left = job.count - at;
      if (at >= job.count) break;
      Offsets<Offset, kInputs> origins{};
      Offset column = 0;
      int last = kLanes;
      if constexpr (kBroadcasts) {
        const auto place = job.row_size.divide(at);
        origins = job.rows(row[i] = place.quotient);
        column = place.remainder;
        last = lesser<Offset>(in_row[i] = job.row_size.value() - column, kLanes);
      }
      (slot<I>(fetched[i]).fetch(job.inputs[I], at, left, origins[I], column, 0, last), ...);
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
      const Offset lanes = lesser<Offset>(job.count - at, kLanes);
      Tuple<Slot<I, Pack<kLanes * sizeof(In)>>...> packs{{slot<I>(fetched[i]).get(job.inputs[I].access)}...};
      if constexpr (kBroadcasts) add_later_rows(job, row[i], in_row[i], lanes, packs);
      apply(slot<I>(packs)...).store_up_to(job.out + at * sizeof(Out), lanes * sizeof(Out));
    }
  }
};

template <class Op, int N>
using EngineFor = Engine<typename Op::Signature, std::make_index_sequence<N>>;

template <class Op, class Offset, int N, bool kBroadcasts, int kUnroll>
__global__ void __launch_bounds__(kBlockThreads) elementwise(Op op, Job<Offset, N> job) {
  EngineFor<Op, N>::template run<kBroadcasts, kUnroll>(op, job);
}

}  // namespace elementwise_detail

// Each input has the dtype that the operation names for it, and broadcasts to `out`.
template <class Op, class... Arrays>
cudaError_t elementwise(const Op& op, const Array& out, cudaStream_t stream, const Arrays&... inputs) {
  using namespace elementwise_detail;
  constexpr int N = sizeof...(inputs);
  const auto layout = Layout<N>::of(
      out.shape, [&](int axis) { return std::array{inputs.shape.broadcast_stride(axis)...}; });
  if (!layout.fits()) return cudaErrorNotSupported;
  const int64_t count = out.shape.count();
  const auto access = [&](const Array& input) {
    if (input.shape.count() == count) return Access::kDense;
    if (input.shape.count() == 1) return Access::kScalar;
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
    return dispatch_width<sizeof(Offset) == 4 ? 4 : 1>(tune("U", 2), [&]<int kUnroll>() {  // TUNE
    return launch(elementwise_detail::elementwise<Op, Offset, N, kBroadcasts, kUnroll>,
                  {FlatTiling<kUnroll>::blocks(vectors)}, stream, op, job);
    });  // TUNE
  };
  return dispatch_offset({out.bytes(), inputs.bytes()...}, [&]<class Offset>() {
    if constexpr (N > 1) {
      if (layout.rank() > 1) return run.template operator()<Offset, true>();
    }
    return run.template operator()<Offset, false>();
  });
}

}  // namespace gpuops

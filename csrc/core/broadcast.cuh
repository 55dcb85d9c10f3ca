// Reads broadcast inputs a vector of positions at a time, and applies an operation to them.
//
// An operation names its types and maps packs of elements:
//   using Signature = Out(In...);
//   Pack<...> operator()(Pack<...>... inputs) const;
#pragma once

#include <cuda/std/tuple>
#include <utility>

#include "core/dispatch.h"
#include "core/layout.h"
#include "core/source.h"

namespace gpuops {

template <class Out, class... In>
inline constexpr int kElementsOf = kVectorBytes / std::max({sizeof(Out), sizeof(In)...});

// This many elements of a vector span at most two rows.
inline constexpr int kQuad = 4;

// The operation that applies a scalar function to each element.
template <class Function, class Out, class... In>
struct PerElement {
  using Signature = Out(In...);
  static constexpr int kElements = kElementsOf<Out, In...>;

  Function function;

  __device__ auto operator()(const Pack<kElements * sizeof(In)>&... inputs) const {
    Pack<kElements * sizeof(Out)> result;
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      result.set(i, to_pack(Out(function(inputs.template get<In>(i)...))));
    }
    return result;
  }
};

template <class... Arrays>
auto broadcast_layout(Shape shape, const Arrays&... inputs) {
  return Layout<sizeof...(inputs)>::of(
      shape, [&](int axis) { return std::array{inputs.shape.broadcast_stride(axis)...}; });
}

// From one of a thread's vectors to the next: in the output, and in each input.
template <class Offset, int kInputs>
struct Repeat {
  Offset step;
  Offsets<Offset, kInputs> input_steps;
};

// How broadcast inputs are read.
enum class Reads {
  kFlat,       // Each input is dense or a scalar.
  kByElement,  // A load for each element is cheapest where vectors or rows have few.
  kByRow,
};

template <class Signature, class Offset, Reads kReads, class = void>
class BroadcastReader;

template <class Out, class... In, class Offset, Reads kReads>
class BroadcastReader<Out(In...), Offset, kReads>
    : public BroadcastReader<Out(In...), Offset, kReads, std::index_sequence_for<In...>> {
  using BroadcastReader<Out(In...), Offset, kReads,
                        std::index_sequence_for<In...>>::BroadcastReader;
};

template <class Out, class... In, class Offset, Reads kReads, size_t... I>
class BroadcastReader<Out(In...), Offset, kReads, std::index_sequence<I...>> {
 public:
  static constexpr int kInputs = sizeof...(In), kElements = kElementsOf<Out, In...>;
  static constexpr bool kReadsByRow = kReads == Reads::kByRow;
  using Result = Out;

  template <class T>
  using PackOf = Pack<kElements * sizeof(T)>;
  using Packs = cuda::std::tuple<PackOf<In>...>;

  template <class... Arrays>
  explicit BroadcastReader(const Layout<kInputs>& layout, const Arrays&... inputs)
      : inputs_{{Source<Offset>(inputs), inputs.shape.count() == layout.count() ? kDense
                                         : layout[0].strides[I]                 ? kAlong
                                                                                : kAcross}...},
        count_(layout.count()),
        row_size_(layout[0].size),
        rows_(layout.outer()),
        has_whole_vectors_(layout[0].size % kElements == 0 &&
                           ((inputs_[I].access != kAcross) && ...)) {}

  __host__ __device__ Offset count() const { return count_; }

  // Starts the loads of whole vectors. `at` is a multiple of kElements below count().
  __device__ Packs start(Offset at) const {
    Offsets<Offset, kInputs> places{};
    if (kReads != Reads::kFlat && has_whole_vectors_) {
      const auto [row, column] = row_size_.divide(at);
      places = rows_(row);
      for (Offset& place : places.of) place += column;
    }
    return Packs(read_early<In>(inputs_[I], at, places[I])...);
  }

  // Reads the other inputs, which hit in cache. PackOf past the end are unspecified.
  __device__ Packs finish(Offset at, Packs packs) const {
    if (has_whole_vectors_) return packs;
    if constexpr (kReads == Reads::kByElement) {
#pragma unroll
      for (int first = 0; first < kElements; first += kQuad) read_by_element(at, first, packs);
    } else if constexpr (kReadsByRow) {
      read_by_row<1>(at, {}, &packs);
    }
    return packs;
  }

  // The same reads for N vectors that differ only on the outermost axis, and so share the index
  // arithmetic, the row boundaries and any input that is broadcast along it.
  template <int N>
  __device__ void read_repeated(Offset at, const Repeat<Offset, kInputs>& repeat,
                                Packs (&packs)[N]) const {
    read_by_row<N>(at, repeat, packs);
  }

  template <class Op>
  __device__ static auto apply(Packs packs, const Op& op) {
    return op(cuda::std::get<I>(packs)...);
  }

 private:
  enum Access {
    kDense,
    kAlong,   // Broadcast, and contiguous along the innermost axis.
    kAcross,  // Constant along the innermost axis.
  };

  struct Input {
    Source<Offset> source;
    Access access;
  };

  template <class T>
  __device__ static Pack<sizeof(T)> load_element(const Input& input, Offset at) {
    return Pack<sizeof(T)>::load(input.source.data() + at * sizeof(T));
  }

  template <class T>
  __device__ PackOf<T> read_early(const Input& input, Offset at, Offset in_row) const {
    constexpr Offset kWidth = sizeof(T);
    const bool is_dense = input.access == kDense;
    if (is_dense || (kReads != Reads::kFlat && has_whole_vectors_))
      return input.source.template load_up_to<kElements * kWidth>(
          (kReads == Reads::kFlat || is_dense ? at : in_row) * kWidth, (count_ - at) * kWidth);
    return kReads != Reads::kFlat ? PackOf<T>{} : PackOf<T>::splat(load_element<T>(input, 0));
  }

  // The four elements from `first` on span at most two rows.
  __device__ void read_by_element(Offset vector, int first, Packs& packs) const {
    const Offset at = first == 0 || vector + first < count_ ? vector + first : 0;
    const auto place = row_size_.divide(at);
    const Offset in_row = row_size_.value() - place.remainder;
    // Past the last row lie only unspecified elements, and the first row stands in.
    Offsets<Offset, kInputs> origins[2];
    rows_({place.quotient, in_row < count_ - at ? place.quotient + 1 : 0}, origins);
    const auto read = [&]<class T>(int i, PackOf<T>& pack) {
      if (inputs_[i].access == kDense) return;
      const Offset step = inputs_[i].access == kAlong;
      const Offset here = origins[0][i] + place.remainder * step,
                   next = origins[1][i] - in_row * step;
#pragma unroll
      for (int element = 0; element < min(kElements, kQuad); ++element) {
        pack.set(first + element,
                 load_element<T>(inputs_[i], (element == 0 || element < in_row ? here : next) +
                                                 element * step));
      }
    };
    (read.template operator()<In>(I, cuda::std::get<I>(packs)), ...);
  }

  // A vector is put together from one misaligned read for each row that it spans.
  template <int N>
  __device__ void read_by_row(Offset at, const Repeat<Offset, kInputs>& repeat,
                              Packs* packs) const {
    const auto place = row_size_.divide(at);
    const Offset row_size = row_size_.value(), left = count_ - at;
    // Element 0 would be at `column` of `row`, which supplies the elements from `first` on.
    const auto read_row = [&](Offset row, Offset column, int first) {
      const auto origins = rows_(row);
      const int last = min<Offset>(row_size - column, kElements);
      const auto read = [&]<size_t kInput, class T>() {
        constexpr int kWidth = sizeof(T), kBytes = kElements * kWidth;
        const Input& input = inputs_[kInput];
        if (input.access == kDense) return;
        // A vector past the end repeats the first.
        const auto origin = [&](int n) {
          return origins[kInput] +
                 (n * repeat.step + first < left ? n * repeat.input_steps[kInput] : 0);
        };
        const auto fill = [&](auto start, auto finish) {
          PackOf<T> parts[N];
          if (N > 1 && repeat.input_steps[kInput] == 0) {
            parts[0] = finish(start(0));
            for (int n = 1; n < N; ++n) parts[n] = parts[0];
          } else {
            decltype(start(0)) started[N];
            for (int n = 0; n < N; ++n) started[n] = start(n);
            for (int n = 0; n < N; ++n) parts[n] = finish(started[n]);
          }
          for (int n = 0; n < N; ++n) {
            if (first == 0) {
              cuda::std::get<kInput>(packs[n]) = parts[n];
            } else {
              cuda::std::get<kInput>(packs[n]).blend(parts[n], first * kWidth, kBytes);
            }
          }
        };
        if (input.access == kAcross) {
          fill([&](int n) { return load_element<T>(input, origin(n)); },
               [](const auto& value) { return PackOf<T>::splat(value); });
        } else if (row_size % kElements == 0) {
          fill(
              [&](int n) {
                return PackOf<T>::load(input.source.data() + (origin(n) + column) * kWidth);
              },
              [](const auto& elements) { return elements; });
        } else {
          fill(
              [&](int n) {
                return input.source.template fetch<kBytes>((origin(n) + column) * kWidth,
                                                           first * kWidth, last * kWidth);
              },
              [](const auto& window) { return window.template aligned<kWidth>(); });
        }
      };
      (read.template operator()<I, In>(), ...);
    };
    Offset row = place.quotient;
    read_row(row, place.remainder, 0);
#pragma unroll 1
    for (Offset first = row_size - place.remainder; first < min<Offset>(left, kElements);
         first += row_size) {
      read_row(++row, Offset{0} - first, first);
    }
  }

  Input inputs_[kInputs];
  Offset count_;
  Divisor<Offset> row_size_;
  Indexer<Offset, kInputs> rows_;
  bool has_whole_vectors_;  // In every input, so that `start` reads them all.
};

// Calls f(reader) with the leanest reader for these inputs, which broadcast to `shape`.
template <class Signature, class F, class... Arrays>
cudaError_t dispatch_reader(Shape shape, F&& f, const Arrays&... inputs) {
  const auto layout = broadcast_layout(shape, inputs...);
  if (!layout.fits()) return cudaErrorNotSupported;
  constexpr int kElements = BroadcastReader<Signature, uint32_t, Reads::kFlat>::kElements;
  return dispatch_offset({shape.count() * (kVectorBytes / kElements)}, [&]<class Offset>() {
    const auto with_reader = [&]<Reads kReads>() {
      return f(BroadcastReader<Signature, Offset, kReads>(layout, inputs...));
    };
    if constexpr (sizeof...(inputs) > 1) {
      if constexpr (kElements > kQuad) {
        if (layout.rank() > 1 && layout[0].size > kQuad)
          return with_reader.template operator()<Reads::kByRow>();
      }
      if (layout.rank() > 1) return with_reader.template operator()<Reads::kByElement>();
    }
    return with_reader.template operator()<Reads::kFlat>();
  });
}

}  // namespace gpuops

// Consecutive elements of a row, held in registers, and the test for a tie.
#pragma once

#include "core/numbers.cuh"
#include "kernels/graph/graph.h"

namespace gpuops::graph {

template <class T>
const T* elements_of(const std::optional<Array>& array) {
  return array ? reinterpret_cast<const T*>(array->data) : nullptr;
}

// Moved in as few accesses as there can be. The address must be aligned for those.
template <class T, int kCount>
struct Elements {
  static constexpr int kPerPack = min<int>(kCount, kVectorBytes / sizeof(T));
  using Part = Pack<kPerPack * sizeof(T)>;

  Part parts[kCount / kPerPack];

  __device__ void load(const T* address) {
#pragma unroll
    for (int i = 0; i < kCount / kPerPack; ++i) parts[i] = Part::load(address + i * kPerPack);
  }

  __device__ Widened<T> operator[](int i) const {
    return Widened<T>(parts[i / kPerPack].template get<T>(i % kPerPack));
  }

  // Writes element(i) for each i.
  template <class F>
  __device__ static void store(T* address, F element) {
#pragma unroll
    for (int first = 0; first < kCount; first += kPerPack) {
      Part part;
#pragma unroll
      for (int i = 0; i < kPerPack; ++i) part.set(i, to_pack(T(element(first + i))));
      part.store(address + first);
    }
  }
};

// A message as it would be if it were written. Extrema and their ties must agree on its bits.
template <class T, class S = Widened<T>>
__device__ S rounded_message(S weight, S feature) {
  if constexpr (std::is_same_v<S, double>) {
    return __dmul_rn(weight, feature);
  } else {
    return S(T(__fmul_rn(weight, feature)));
  }
}

template <class T>
struct TieArrays {
  const T *at_senders = nullptr, *at_receivers = nullptr;
  const void* weights = nullptr;
  bool has_extremum_at_senders = false;

  explicit TieArrays(const std::optional<Ties>& ties) {
    if (!ties) return;
    at_senders = elements_of<T>(ties->at_senders);
    at_receivers = elements_of<T>(ties->at_receivers);
    weights = elements_of<void>(ties->weights);
    has_extremum_at_senders = ties->has_extremum_at_senders;
  }

  template <class S>
  __device__ bool is_tie(S at_sender, S at_receiver, S weight) const {
    return has_extremum_at_senders ? rounded_message<T>(weight, at_receiver) == at_sender
                                   : rounded_message<T>(weight, at_sender) == at_receiver;
  }
};

}  // namespace gpuops::graph

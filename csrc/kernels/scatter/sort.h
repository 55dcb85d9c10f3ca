#pragma once

#include <cuda_runtime_api.h>

#include "core/scratch.h"

namespace gpuops {

template <class Key, class Value>
struct Pairs {
  Key* keys;
  Value* values;
  bool are_inputs = false;  // And so must not be written.

  static Pairs take(Scratch& scratch, int64_t count) {
    return {scratch.take<Key>(count), scratch.take<Value>(count)};
  }
};

// A stable sort on bits [begin_bit, end_bit) of the keys. `pairs` may then point into `scratch`.
template <class Key, class Value>
cudaError_t sort_pairs(Pairs<Key, Value>& pairs, int64_t count, int begin_bit, int end_bit,
                       Scratch& scratch, cudaStream_t stream);

}  // namespace gpuops

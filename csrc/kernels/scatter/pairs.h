#pragma once

#include "core/scratch.h"

namespace gpuops {

template <class Key, class Value>
struct Pairs {
  Key* keys;
  Value* values;

  static Pairs take(Scratch& scratch, int64_t count) {
    return {scratch.take<Key>(count), scratch.take<Value>(count)};
  }
};

}  // namespace gpuops

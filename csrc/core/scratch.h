// Hands out pieces of a scratch buffer that XLA allocated.
#pragma once

#include "core/array.h"
#include "core/geometry.h"

namespace gpuops {

class Scratch {
 public:
  static constexpr int kAlignment = 256;

  explicit Scratch(const Array& buffer) : next_(buffer.data), left_(buffer.bytes()) {}

  // The pointer must not be used unless fits() is true afterwards.
  template <class T>
  T* take(int64_t count) {
    const int64_t bytes = round_up<int64_t>(count * sizeof(T), kAlignment);
    T* piece = reinterpret_cast<T*>(next_);
    left_ -= bytes;
    if (fits()) next_ += bytes;
    return piece;
  }

  bool fits() const { return left_ >= 0; }
  int64_t bytes_left() const { return left_; }

 private:
  std::byte* next_;
  int64_t left_;
};

}  // namespace gpuops

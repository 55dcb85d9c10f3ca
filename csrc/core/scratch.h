// Hands out pieces of a scratch buffer that XLA allocated.
#pragma once

#include "core/array.h"
#include "core/geometry.h"

namespace gpuops {

class Scratch {
 public:
  static constexpr int64_t kAlignment = 256;

  Scratch() = default;
  Scratch(std::byte* data, int64_t bytes) : data_(data), bytes_(bytes) {}

  // Has no memory and no limit. A planner takes pieces from it, to learn how much they need.
  static Scratch for_counting() { return {nullptr, INT64_MAX}; }

  // The pointer must not be used unless fits() is true afterwards.
  template <class T>
  T* take(int64_t count) {
    const Scratch piece = borrow(count * sizeof(T));
    used_ += aligned(count * sizeof(T));
    return reinterpret_cast<T*>(piece.data_);
  }

  // A piece that the next `take` hands out again. If there is no room, the piece does not fit.
  Scratch borrow(int64_t bytes) {
    most_used_ = max(most_used_, used_ + aligned(bytes));
    const bool has_room = aligned(bytes) <= bytes_left();
    return {data_ && has_room ? data_ + used_ : nullptr, has_room ? aligned(bytes) : -1};
  }

  bool fits() const { return bytes_left() >= 0; }
  int64_t bytes_left() const { return bytes_ - used_; }
  int64_t most_bytes_used() const { return most_used_; }

 private:
  static int64_t aligned(int64_t bytes) { return round_up(bytes, kAlignment); }

  std::byte* data_ = nullptr;
  int64_t bytes_ = 0, used_ = 0, most_used_ = 0;
};

}  // namespace gpuops

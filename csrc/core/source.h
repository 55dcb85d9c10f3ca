// Vector reads at any byte offset: two aligned loads and a funnel shift.
#pragma once

#include "core/array.h"
#include "core/geometry.h"
#include "core/pack.h"

namespace gpuops {

// The aligned words around a misaligned read. Fetching and aligning are apart so that a thread can
// have several reads in flight before it waits for the first.
template <int kBytes>
struct Window {
  static constexpr int kWords = Pack<kBytes>::kWords;
  static constexpr int kSpan = 4 * kWords;

  Pack<kSpan> low, high;
  uint32_t shift;

  // kAlignment is what the caller knows to divide the offset.
  template <int kAlignment = 1>
  GPUOPS_INLINE Pack<kBytes> aligned() const {
    uint32_t words[2 * kWords];
    for (int i = 0; i < kWords; ++i) {
      words[i] = low.words[i];
      words[kWords + i] = high.words[i];
    }
#pragma unroll
    for (int step = kWords / 2; step >= 1; step /= 2) {
      if (4 * step < kAlignment) continue;
      const bool moves = shift & 4 * step;
#pragma unroll
      for (int i = 0; i < kWords + step; ++i) words[i] = moves ? words[i + step] : words[i];
    }
    Pack<kBytes> pack;
    for (int i = 0; i < kWords; ++i) {
      pack.words[i] =
          kAlignment >= 4 ? words[i] : funnel_right(words[i], words[i + 1], shift % 4 * 8);
    }
    return pack;
  }
};

// An input array. No read through it touches a byte outside the array.
template <class Offset>
class Source {
 public:
  GPUOPS_INLINE Source(const std::byte* data, Offset bytes) : data_(data), bytes_(bytes) {}
  explicit Source(const Array& array) : Source(array.data, array.bytes()) {}

  GPUOPS_INLINE const std::byte* data() const { return data_; }
  GPUOPS_INLINE Offset bytes() const { return bytes_; }

  // The kBytes at `offset`, of which only [begin, end) must exist; the rest are unspecified.
  // `offset` may have wrapped below zero.
  template <int kBytes>
  GPUOPS_INLINE Window<kBytes> fetch(Offset offset, int begin = 0, int end = kBytes) const {
    Window<kBytes> window{};
    if (begin >= end) return window;
    if (has_vectors_up_to(offset + end)) return fetch_from_vectors<kBytes>(offset, begin, end);
    window.low = fetch_bytewise<Window<kBytes>::kSpan>(offset, begin, end);
    return window;
  }

  GPUOPS_INLINE bool has_vectors_up_to(Offset end) const {
    return end <= bytes_ / kVectorBytes * kVectorBytes;
  }

  // The same for at least one byte, where the caller has checked `has_vectors_up_to`.
  template <int kBytes>
  GPUOPS_INLINE Window<kBytes> fetch_from_vectors(Offset offset, int begin, int end) const {
    constexpr int kSpan = Window<kBytes>::kSpan;
    // Where the needed bytes lie in one word, both loads read that word.
    return {Pack<kSpan>::load(data_ + Offset(offset + begin) / kSpan * kSpan),
            Pack<kSpan>::load(data_ + Offset(offset + end - 1) / kSpan * kSpan),
            uint32_t(offset % kSpan)};
  }

  // The kBytes at a multiple of kBytes, where `count` bytes are left in the array.
  template <int kBytes>
  GPUOPS_INLINE Pack<kBytes> load_up_to(Offset offset, Offset count) const {
    if (count >= kBytes) return Pack<kBytes>::load(data_ + offset);
    return bit_cast<Pack<kBytes>>(fetch_bytewise<Window<kBytes>::kSpan>(offset, 0, count));
  }

 private:
  template <int kBytes>
  GPUOPS_INLINE Pack<kBytes> fetch_bytewise(Offset offset, int begin, int end) const {
    Pack<kBytes> pack{};
#pragma unroll 1
    for (int i = 0; i < kBytes; ++i) {
      pack.shift_in(begin <= i && i < end ? uint32_t(data_[Offset(offset + i)]) : 0);
    }
    return pack;
  }

  const std::byte* data_;
  Offset bytes_;
};

}  // namespace gpuops

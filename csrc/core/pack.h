// Up to 16 bytes held in registers as whole words, and moved with one instruction.
#pragma once

#include "core/portable.h"

namespace gpuops {

template <int kBytes>
using UnsignedOf = std::conditional_t<
    kBytes == 1, uint8_t,
    std::conditional_t<kBytes == 2, uint16_t, std::conditional_t<kBytes == 4, uint32_t, uint64_t>>>;

template <int kBytes>
struct alignas(kBytes < 4 ? 4 : kBytes) Pack {
  static constexpr int kWords = (kBytes + 3) / 4;

  uint32_t words[kWords];

  // From global memory that the kernel only reads, aligned to kBytes.
  GPUOPS_INLINE static Pack load(const void* address) {
    if constexpr (kBytes <= 4) {
      return {load_read_only(static_cast<const UnsignedOf<kBytes>*>(address))};
    } else {
#ifdef __CUDA_ARCH__
      using Native = std::conditional_t<kBytes == 8, uint2, uint4>;
#else
      using Native = Pack;
#endif
      return bit_cast<Pack>(load_read_only(static_cast<const Native*>(address)));
    }
  }

  // From any memory, aligned to kBytes.
  GPUOPS_INLINE static Pack read(const void* address) {
    if constexpr (kBytes < 4) {
      return {*static_cast<const UnsignedOf<kBytes>*>(address)};
    } else {
      return *static_cast<const Pack*>(address);
    }
  }

  // To any memory, aligned to kBytes.
  GPUOPS_INLINE void write(void* address) const {
    if constexpr (kBytes < 4) {
      *static_cast<UnsignedOf<kBytes>*>(address) = words[0];
    } else {
      *static_cast<Pack*>(address) = *this;
    }
  }

  // To a kernel's output. Vectors are marked to leave L2 first, which keeps it for what is read
  // again; narrower stores are not, so that they can merge there.
  GPUOPS_INLINE void store(void* address) const {
#ifdef __CUDA_ARCH__
    if constexpr (kBytes == 16) return __stcs(static_cast<uint4*>(address), bit_cast<uint4>(*this));
#endif
    write(address);
  }

  // Writes only the first `count` bytes, where an array ends inside the pack.
  template <class Count>
  GPUOPS_INLINE void store_up_to(std::byte* address, Count count) const {
    if (count >= kBytes) return store(address);
    Pack rest = *this;
#pragma unroll 1
    for (int i = 0; i < int(count); ++i) {
      address[i] = std::byte(rest.words[0]);
      rest.shift_in(0);
    }
  }

  // Writes only bytes [begin, end), to an address aligned to kBytes.
  GPUOPS_INLINE void store_between(std::byte* address, int begin, int end) const {
    if (end - begin == kBytes) return store(address);
    uint32_t first_word = 0, last_word = 0;
    for (int i = 0; i < kWords; ++i) {
      if (begin <= 4 * i && 4 * i + 4 <= end) reinterpret_cast<uint32_t*>(address)[i] = words[i];
      if (i == begin / 4) first_word = words[i];
      if (i == end / 4) last_word = words[i];
    }
    for (int i = 0; i < 3; ++i) {
      const int head = begin / 4 * 4 + i + 1, tail = end / 4 * 4 + i;
      if (begin % 4 != 0 && begin <= head && head < end)
        address[head] = std::byte(first_word >> 8 * (i + 1));
      if (begin <= tail && tail < end) address[tail] = std::byte(last_word >> 8 * i);
    }
  }

  // Drops the first byte and appends `byte`: unlike an indexed write, this stays in registers.
  GPUOPS_INLINE void shift_in(uint32_t byte) {
    for (int i = 0; i < kWords; ++i) {
      words[i] = funnel_right(words[i], i + 1 < kWords ? words[(i + 1) % kWords] : byte, 8);
    }
  }

  template <class T>
  GPUOPS_INLINE T get(int element) const {
    if constexpr (sizeof(T) < 4) {
      const uint32_t word = words[element * sizeof(T) / 4];
      return bit_cast<T>(UnsignedOf<sizeof(T)>(word >> element * sizeof(T) % 4 * 8));
    } else {
      Pack<sizeof(T)> part;
      for (int i = 0; i < part.kWords; ++i) part.words[i] = words[element * part.kWords + i];
      return bit_cast<T>(part);
    }
  }

  // The first kFewer bytes; where these do not fill a word, the rest of it is unspecified.
  template <int kFewer>
  GPUOPS_INLINE Pack<kFewer> prefix() const {
    Pack<kFewer> part;
    for (int i = 0; i < part.kWords; ++i) part.words[i] = words[i];
    return part;
  }

  // Elements must be set in ascending order.
  template <int kElementBytes>
  GPUOPS_INLINE void set(int element, const Pack<kElementBytes>& value) {
    if constexpr (kElementBytes < 4) {
      uint32_t& word = words[element * kElementBytes / 4];
      const int shift = element * kElementBytes % 4 * 8;
      word = shift == 0 ? value.words[0] : word + (value.words[0] << shift);
    } else {
      for (int i = 0; i < value.kWords; ++i) words[element * value.kWords + i] = value.words[i];
    }
  }

  template <int kElementBytes>
  GPUOPS_INLINE static Pack splat(const Pack<kElementBytes>& value) {
    constexpr uint32_t kRepeat = kElementBytes == 1   ? 0x01010101
                                 : kElementBytes == 2 ? 0x00010001
                                                      : 1;
    Pack pack;
    for (int i = 0; i < kWords; ++i) pack.words[i] = value.words[i % value.kWords] * kRepeat;
    return pack;
  }

  // Takes bytes [begin, end) from `other`; both bounds are in [0, kBytes].
  GPUOPS_INLINE void blend(const Pack& other, int begin, int end) {
    for (int i = 0; i < kWords; ++i) {
      // One selector serves two words: a nibble for each of their eight bytes.
      const auto before = [&](int byte) {
        return top_bits(0x44444444, max(4 * byte - i / 2 * 32, 0));
      };
      const uint32_t selector = 0x32103210 | (before(end) & ~before(begin));
      words[i] = pick_bytes(words[i], other.words[i], selector >> i % 2 * 16);
    }
  }
};

template <class T>
GPUOPS_INLINE Pack<sizeof(T)> to_pack(const T& value) {
  if constexpr (sizeof(T) < 4) {
    return {bit_cast<UnsignedOf<sizeof(T)>>(value)};
  } else {
    return bit_cast<Pack<sizeof(T)>>(value);
  }
}

}  // namespace gpuops

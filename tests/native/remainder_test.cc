#include "kernels/elementwise/remainder.h"

#include <random>

#include "check.h"

using namespace gpuops;
using namespace gpuops::elementwise;

template <class T, bool kFloor>
void check(T a, T b) {
  using Wide = std::conditional_t<std::is_integral_v<T>, __int128, T>;
  Wide expected;
  if constexpr (std::is_integral_v<T>) {
    expected = b == 0 ? 0 : Wide(a) % Wide(b);
  } else {
    expected = std::fmod(a, b);
  }
  if (kFloor && expected != 0 && (expected < 0) != (b < 0)) expected += b;
  for (T actual : {make_modulus<T, kFloor, false>(b)(a), make_modulus<T, kFloor, true>(b)(a)}) {
    CHECK(actual == T(expected) || (actual != actual && expected != expected));
  }
}

template <class T>
void check_both(T a, T b) {
  check<T, false>(a, b);
  check<T, true>(a, b);
}

template <class T>
void test_type() {
  using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  std::mt19937_64 random(0);
  for (int i = 0; i < 300'000; ++i) {
    if constexpr (std::is_integral_v<T>) {
      const T a = random(), b = T(random()) >> random() % (8 * sizeof(T));
      check_both(a, b);
      check_both<T>(uint64_t(b) * (random() % 1000) + i % 3 - 1, b);
    } else {
      const T b = bit_cast<T>(Bits(random())), multiple = b * T(random() >> (10 + i % 54));
      check_both(bit_cast<T>(Bits(random())), b);
      check_both(bit_cast<T>(Bits(bit_cast<Bits>(multiple) + i % 5 - 2)), b);
    }
  }
}

int main() {
  for (int a = 0; a < 256; ++a) {
    for (int b = 0; b < 256; ++b) {
      check_both<int8_t>(a, b);
      check_both<uint8_t>(a, b);
    }
  }
  [](auto... types) { (test_type<decltype(types)>(), ...); }(
      int16_t{}, uint16_t{}, int32_t{}, uint32_t{}, int64_t{}, uint64_t{}, float{}, double{});
}

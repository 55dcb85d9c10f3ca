#include "core/divisor.h"

#include <random>

#include "check.h"

template <class Offset>
void test_division() {
  constexpr int kBits = 8 * sizeof(Offset) - 1;
  constexpr Offset kLargest = (Offset{1} << kBits) - 1;
  std::mt19937_64 random(0);
  const auto check = [&](Offset d) {
    if (d == 0 || d > kLargest) return;
    const gpuops::Divisor<Offset> divisor(d);
    const Offset top = kLargest / d * d, any = random() & kLargest;
    for (Offset n : {Offset{0}, d - 1, d, top - 1, top, kLargest, any}) {
      const auto [quotient, remainder] = divisor.divide(n);
      CHECK(quotient == n / d && remainder == n % d);
    }
  };
  for (int bit = 0; bit <= kBits; ++bit) {
    for (int step : {-1, 0, 1}) check((Offset{1} << bit) + step);
    for (int i = 0; i < 2000; ++i) check((random() & kLargest) >> bit);
  }
}

int main() {
  test_division<uint32_t>();
  test_division<uint64_t>();
}

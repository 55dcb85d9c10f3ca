#include "kernels/scatter/order_key.h"

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "check.h"

using namespace gpuops;
using namespace gpuops::scatter;

template <class T>
void check_order(Kind kind) {
  using Bits = UnsignedOf<sizeof(T)>;
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, Limits::lowest(), Limits::max()};
  if (Limits::has_infinity) {
    values.insert(values.end(), {Limits::infinity(), T(-Limits::infinity()), Limits::quiet_NaN(),
                                 T(-Limits::quiet_NaN()), Limits::denorm_min()});
  }
  std::mt19937_64 random;
  while (values.size() < 500) values.push_back(std::bit_cast<T>(Bits(random())));

  for (const bool prefers_lower : {false, true}) {
    const OrderKey<Bits> order(kind, prefers_lower);
    const auto key = [&](T value) { return order.key_of(std::bit_cast<Bits>(value)); };
    const T highest = Limits::has_infinity ? Limits::infinity() : Limits::max();
    const T lowest = Limits::has_infinity ? T(-highest) : Limits::lowest();
    CHECK(key(prefers_lower ? highest : lowest) == 0);
    for (const T a : values) {
      CHECK(order.value_of(key(a)) == std::bit_cast<Bits>(a));
      for (const T b : values) {
        const bool a_wins = (a != a && b == b) || (prefers_lower ? a < b : a > b);
        CHECK(!a_wins || key(a) > key(b));
      }
    }
  }
}

int main() {
  check_order<int8_t>(Kind::kSigned);
  check_order<uint16_t>(Kind::kUnsigned);
  check_order<int32_t>(Kind::kSigned);
  check_order<uint64_t>(Kind::kUnsigned);
  check_order<float>(Kind::kFloat);
  check_order<double>(Kind::kFloat);
}

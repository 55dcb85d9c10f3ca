// The limits of the GPU that shape a launch. Nothing else asks CUDA about the device.
#pragma once

#include <algorithm>
#include <climits>

namespace gpuops {

// The defaults limit nothing.
struct DeviceLimits {
  int compute_capability = INT_MAX;  // 90 for sm_90.
  int multiprocessors = INT_MAX;
  int shared_bytes = INT_MAX;  // The most that one block may ask for.

  DeviceLimits at_most(const DeviceLimits& other) const {
    return {std::min(compute_capability, other.compute_capability),
            std::min(multiprocessors, other.multiprocessors),
            std::min(shared_bytes, other.shared_bytes)};
  }
};

// Two kinds of GPU that attention can be asked to run as.
inline constexpr DeviceLimits kLikeA100{.compute_capability = 80, .shared_bytes = 163 << 10};
inline constexpr DeviceLimits kLikeRtx{.compute_capability = 86, .shared_bytes = 99 << 10};

// Those of the current device. If that cannot be asked, the launch that follows reports why.
DeviceLimits device_limits();

// For tests: from now on, no device in this process has more than these limits.
void emulate_device(const DeviceLimits& limits);

}  // namespace gpuops

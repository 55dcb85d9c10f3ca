// What handlers share: XLA's buffers as Arrays, and CUDA's status as XLA's.
#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <initializer_list>
#include <string_view>

#include "core/array.h"
#include "core/geometry.h"
#include "core/pack.h"
#include "core/scratch.h"
#include "xla/ffi/api/ffi.h"

namespace gpuops {

namespace ffi = xla::ffi;

// Binds the stream that a handler launches on.
struct LaunchStream {};

// XLA's stream, or that of a rehearsal.
cudaStream_t launch_stream(cudaStream_t of_xla);

// How many calls XLA has recorded into CUDA graphs, so that tests can tell that it does.
int64_t count_captured_calls();

}  // namespace gpuops

template <>
struct xla::ffi::CtxDecoding<gpuops::LaunchStream> {
  using Type = cudaStream_t;

  static std::optional<Type> Decode(const XLA_FFI_Api* api, XLA_FFI_ExecutionContext* context,
                                    DiagnosticEngine& diagnostic) {
    const auto stream = CtxDecoding<PlatformStream<cudaStream_t>>::Decode(api, context, diagnostic);
    return stream ? std::optional(gpuops::launch_stream(*stream)) : std::nullopt;
  }
};

namespace gpuops {

// Every handler only enqueues kernels on XLA's stream, so XLA may capture it in a CUDA graph.
inline constexpr auto kCapturable = ffi::Traits::kCmdBufferCompatible;

// The stream, the operands and the result.
inline auto bind_call() {
  return ffi::Ffi::Bind().Ctx<LaunchStream>().RemainingArgs().Ret<ffi::AnyBuffer>();
}

using Operands = ffi::RemainingArgs;
using Result = ffi::Result<ffi::AnyBuffer>;
using Results = ffi::RemainingRets;

// For a handler that some attributes are optional to. Bind them with `Attrs()`.
struct Attributes : ffi::Dictionary {
  Attributes(ffi::Dictionary all) : ffi::Dictionary(all) {}

  template <class T>
  T get_or(std::string_view name, T otherwise) const {
    if (!contains(name)) return otherwise;
    const ffi::ErrorOr<T> value = get<T>(name);
    return value.has_value() ? *value : otherwise;
  }
};

// Drops the last axis, which has size 1 and is there only for XLA's partitioner.
Array to_array(const ffi::AnyBuffer& buffer);

// Not addressable if there is no such operand.
Array operand(const Operands& operands, int64_t position);

// The last N, since the Python layer may put one for the partitioner before them.
template <int N>
std::array<Array, N> last_operands(const Operands& operands) {
  std::array<Array, N> arrays;
  for (int i = 0; i < N; ++i) arrays[i] = operand(operands, int64_t(operands.size()) - N + i);
  return arrays;
}

// Those that are missing are not addressable.
template <int N>
std::array<Array, N> first_results(const Results& results) {
  std::array<Array, N> arrays{};
  for (size_t i = 0; i < lesser<size_t>(N, results.size()); ++i) {
    if (auto buffer = results.get<ffi::AnyBuffer>(i); buffer.has_value())
      arrays[i] = to_array(**buffer);
  }
  return arrays;
}

// The one result among these. A call that needs no scratch has none, which spares XLA a buffer.
Scratch scratch_in(const Results& results);

// Whether kernels can address these: whole bytes, aligned to a vector.
bool addressable(std::initializer_list<Array> arrays);

// The bytes of one element, repeated to the width of a vector.
using PatternAttribute = ffi::Span<const int64_t>;
Pack<kVectorBytes> to_pattern(PatternAttribute words);

// For buffers that the Python layer would not have sent.
ffi::Error malformed_call(std::string_view function);

ffi::Error to_error(std::string_view function, cudaError_t status);

}  // namespace gpuops

#include "ffi/support.h"

#include <algorithm>
#include <atomic>
#include <string>

#include "core/geometry.h"
#include "ffi/advice.h"
#include "ffi/loading.h"

namespace gpuops {
namespace {

Kind kind_of(ffi::DataType type) {
  using Type = ffi::DataType;
  switch (type) {
    case Type::PRED:
      return Kind::kBool;
    case Type::S8:
    case Type::S16:
    case Type::S32:
    case Type::S64:
      return Kind::kSigned;
    case Type::U8:
    case Type::U16:
    case Type::U32:
    case Type::U64:
      return Kind::kUnsigned;
    case Type::F16:
    case Type::F32:
    case Type::F64:
      return Kind::kFloat;
    case Type::BF16:
      return Kind::kBFloat;
    case Type::C64:
    case Type::C128:
      return Kind::kComplex;
    default:
      return Kind::kOpaque;
  }
}

std::string prefix(std::string_view function) {
  return "jax_gpuops." + std::string(function) + ": ";
}

std::atomic<int64_t> captured_calls;

}  // namespace

cudaStream_t launch_stream(cudaStream_t of_xla) {
  if (const auto rehearsal = rehearsal_stream()) return *rehearsal;
  cudaStreamCaptureStatus status{};
  cudaStreamIsCapturing(of_xla, &status);
  if (status == cudaStreamCaptureStatusActive) ++captured_calls;
  return of_xla;
}

int64_t count_captured_calls() { return captured_calls; }

Array to_array(const ffi::AnyBuffer& buffer) {
  const auto sizes = buffer.dimensions();
  const Shape shape{{sizes.begin(), sizes.size()}};
  // A width of 0 marks the buffer as not addressable.
  const int width = shape[0] == 1 ? ffi::ByteWidth(buffer.element_type()) : 0;
  return {static_cast<std::byte*>(buffer.untyped_data()),
          {kind_of(buffer.element_type()), width},
          shape.leading(1)};
}

Array operand(const Operands& operands, int64_t position) {
  if (position < 0 || position >= int64_t(operands.size())) return {};
  const auto buffer = operands.get<ffi::AnyBuffer>(position);
  return buffer.has_value() ? to_array(*buffer) : Array{};
}

bool addressable(std::initializer_list<Array> arrays) {
  return std::ranges::all_of(arrays, [](const Array& array) {
    return array.dtype.bytes > 0 &&
           (array.bytes() == 0 || reinterpret_cast<uintptr_t>(array.data) % kVectorBytes == 0);
  });
}

Scratch scratch_in(const Results& results) {
  const auto [buffer] = first_results<1>(results);
  return Scratch(addressable({buffer}) ? buffer : Array{});
}

Pack<kVectorBytes> to_pattern(PatternAttribute words) {
  Pack<kVectorBytes> fill{};
  std::memcpy(&fill, words.begin(), lesser(sizeof(fill), words.size() * sizeof(int64_t)));
  return fill;
}

ffi::Error malformed_call(std::string_view function) {
  return ffi::Error::InvalidArgument(
      prefix(function) + "the custom call's shapes, dtypes, alignment or attributes do not match");
}

ffi::Error to_error(std::string_view function, cudaError_t status) {
  if (status == cudaSuccess) return ffi::Error::Success();
  const std::string message = prefix(function) + explain(status);
  // CUDA keeps the error until it is read, and CUB would take it for one of its own.
  cudaGetLastError();
  return ffi::Error::Internal(message);
}

}  // namespace gpuops

#include "ffi/call.h"

#include "ffi/advice.h"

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

std::string describe(Shape shape) {
  std::string text;
  for (const int64_t size : shape.sizes) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

}  // namespace

Buffer Call::operand(int from_end, std::string_view name) {
  const int position = operand_count() + from_end;
  if (position < 0) return checked(std::nullopt, name);
  const auto buffer = operands_.get<ffi::AnyBuffer>(position);
  return checked(buffer.has_value() ? std::optional(*buffer) : std::nullopt, name);
}

Buffer Call::result(int position, std::string_view name) {
  auto buffer = results_.get<ffi::AnyBuffer>(position);
  return checked(buffer.has_value() ? std::optional(**buffer) : std::nullopt, name);
}

Buffer Call::checked(const std::optional<ffi::AnyBuffer>& given, std::string_view name) {
  Buffer buffer{{}, name};
  check(given.has_value(), buffer, "is missing");
  if (!given) return buffer;
  const auto sizes = given->dimensions();
  const Shape shape{{sizes.begin(), sizes.size()}};
  buffer.data = static_cast<std::byte*>(given->untyped_data());
  buffer.dtype = {kind_of(given->element_type()), int(ffi::ByteWidth(given->element_type()))};
  // The last axis is there only for XLA's partitioner.
  buffer.shape = shape.leading(1);
  check(shape[0] == 1, buffer, "must have a last axis of size 1");
  check(buffer.dtype.bytes > 0, buffer, "must have a dtype of whole bytes");
  check(buffer.bytes() == 0 || reinterpret_cast<uintptr_t>(buffer.data) % kVectorBytes == 0, buffer,
        "must be aligned to 16 bytes");
  return buffer;
}

Scratch Call::scratch(int results) {
  if (result_count() <= results) return {};
  const Buffer buffer = result(results, "scratch");
  return {buffer.data, buffer.bytes()};
}

Pack<kVectorBytes> Call::pattern(std::string_view name) {
  const auto words = attribute<IntegersAttribute>(name);
  Pack<kVectorBytes> pattern{};
  const bool is_whole = words.size() * sizeof(int64_t) == sizeof(pattern);
  check_attribute(is_whole, name, "must have 16 bytes");
  if (is_whole) std::memcpy(&pattern, words.begin(), sizeof(pattern));
  return pattern;
}

void Call::check(bool holds, const Buffer& buffer, std::string_view complaint) {
  if (holds || failure_) return;
  failure_ = "the buffer `" + std::string(buffer.name) + "` of shape " + describe(buffer.shape) +
             " " + std::string(complaint);
}

void Call::check_attribute(bool holds, std::string_view name, std::string_view complaint) {
  if (holds || failure_) return;
  failure_ = "the attribute `" + std::string(name) + "` " + std::string(complaint);
}

void Call::check_scratch(bool is_enough) {
  if (!is_enough && !failure_) failure_ = "the buffer `scratch` is too small";
}

std::string Call::message(std::string_view text) const {
  return "jax_gpuops." + std::string(function_) + ": " + std::string(text);
}

ffi::Error Call::to_error(cudaError_t status) const {
  if (status == cudaSuccess) return ffi::Error::Success();
  const std::string text = explain(status);
  // CUDA keeps the error until it is read, and CUB would take it for one of its own.
  cudaGetLastError();
  return ffi::Error::Internal(message(text));
}

}  // namespace gpuops

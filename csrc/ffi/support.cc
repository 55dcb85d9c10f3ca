#include "ffi/support.h"

#include <algorithm>
#include <string>

#include "core/geometry.h"
#include "ffi/advice.h"

namespace gpuops {
namespace {

Kind kind_of(ffi::DataType type) {
  using enum ffi::DataType;
  switch (type) {
    case PRED:
      return Kind::kBool;
    case S8:
    case S16:
    case S32:
    case S64:
      return Kind::kSigned;
    case U8:
    case U16:
    case U32:
    case U64:
      return Kind::kUnsigned;
    case F16:
    case F32:
    case F64:
      return Kind::kFloat;
    case BF16:
      return Kind::kBFloat;
    case C64:
    case C128:
      return Kind::kComplex;
    default:
      return Kind::kOpaque;
  }
}

std::string prefix(std::string_view function) {
  return "jax_gpuops." + std::string(function) + ": ";
}

}  // namespace

Array to_array(const ffi::AnyBuffer& buffer) {
  const auto sizes = buffer.dimensions();
  const Shape shape{{sizes.begin(), sizes.size()}};
  // A width of 0 marks the buffer as not addressable.
  const int width = shape[0] == 1 ? ffi::ByteWidth(buffer.element_type()) : 0;
  return {static_cast<std::byte*>(buffer.untyped_data()),
          {kind_of(buffer.element_type()), width},
          shape.leading(1)};
}

bool addressable(std::initializer_list<Array> arrays) {
  return std::ranges::all_of(arrays, [](const Array& array) {
    return array.dtype.bytes > 0 &&
           (array.bytes() == 0 || reinterpret_cast<uintptr_t>(array.data) % kVectorBytes == 0);
  });
}

ffi::Error malformed_call(std::string_view function) {
  return ffi::Error::InvalidArgument(
      prefix(function) + "the custom call's shapes, dtypes, alignment or attributes do not match");
}

ffi::Error to_error(std::string_view function, cudaError_t status) {
  if (status == cudaSuccess) return ffi::Error::Success();
  return ffi::Error::Internal(prefix(function) + explain(status));
}

}  // namespace gpuops

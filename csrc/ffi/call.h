// One custom call, as its handler sees it: XLA's buffers and attributes in, checked; a status out.
//
// A handler makes its checks one after another, without stopping at a failure, and ends in
// `launch`. That reports the first failure, or else starts the kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>

#include "core/array.h"
#include "core/pack.h"
#include "core/scratch.h"
#include "xla/ffi/api/ffi.h"

namespace gpuops {

namespace ffi = xla::ffi;

// An operand or a result, with the name that errors call it by.
struct Buffer : Array {
  std::string_view name;
};

using IntegersAttribute = ffi::Span<const int64_t>;

enum class Purpose {
  kExecute,
  kLoadKernels,  // The stream only records what is launched; see loading.h.
  kCheck,        // There is no stream, and nothing is launched. Tests do this without a GPU.
};

class Call {
 public:
  // `function` is the public function that errors name.
  Call(std::string_view function, ffi::RemainingArgs operands, ffi::RemainingRets results,
       ffi::Dictionary attributes, Purpose purpose, cudaStream_t stream)
      : function_(function),
        operands_(operands),
        results_(results),
        attributes_(attributes),
        purpose_(purpose),
        stream_(stream) {}

  Purpose purpose() const { return purpose_; }
  int operand_count() const { return operands_.size(); }
  int result_count() const { return results_.size(); }

  // Operands are counted back from the last, which is -1, because Python may put an extra one in
  // front of them for XLA's partitioner.
  Buffer operand(int from_end, std::string_view name);
  Buffer result(int position, std::string_view name);

  // The result after the first `results`. A call that needs no scratch has none.
  Scratch scratch(int results);

  bool has_attribute(std::string_view name) const { return attributes_.contains(name); }

  template <class T>
  T attribute(std::string_view name) {
    const ffi::ErrorOr<T> value = attributes_.get<T>(name);
    check_attribute(value.has_value(), name, "is missing, or has another type");
    return value.has_value() ? *value : T{};
  }

  // For an attribute that exported programs may lack.
  template <class T>
  T attribute_or(std::string_view name, T otherwise) {
    return has_attribute(name) ? attribute<T>(name) : otherwise;
  }

  // An enum whose values run from 0 to `last`.
  template <class Enum>
  Enum code(std::string_view name, Enum last) {
    const int64_t value = attribute<int64_t>(name);
    const bool is_known = 0 <= value && value <= int64_t(last);
    check_attribute(is_known, name, "has an unknown value");
    return is_known ? Enum(value) : Enum{};
  }

  // The bytes of one element, repeated to the width of a vector.
  Pack<kVectorBytes> pattern(std::string_view name);

  // `complaint` completes a sentence that starts with the name.
  void check(bool holds, const Buffer& buffer, std::string_view complaint);
  void check_attribute(bool holds, std::string_view name, std::string_view complaint);
  void check_scratch(bool is_enough);

  void check_dtype(const Buffer& buffer, DType dtype) {
    check(buffer.dtype == dtype, buffer, "has the wrong dtype");
  }
  void check_integers(const Buffer& buffer) {
    check(buffer.dtype.is_integer(), buffer, "must hold integers");
  }
  void check_broadcasts(const Buffer& buffer, Shape to, int except = -1) {
    check(buffer.shape.broadcasts_to(to, except), buffer, "does not broadcast to the result");
  }

  bool has_failed() const { return failure_.has_value(); }

  // `start(stream)` launches the kernels, and is called only if every check has held.
  template <class Start>
  ffi::Error launch(Start start) const {
    if (failure_) return ffi::Error::InvalidArgument(message(*failure_));
    return purpose_ == Purpose::kCheck ? ffi::Error::Success() : to_error(start(stream_));
  }

  // For a handler that cannot go on after a failed check.
  ffi::Error failure() const {
    return launch([](cudaStream_t) { return cudaSuccess; });
  }

 private:
  Buffer checked(const std::optional<ffi::AnyBuffer>& buffer, std::string_view name);
  std::string message(std::string_view text) const;
  ffi::Error to_error(cudaError_t status) const;

  std::string_view function_;
  ffi::RemainingArgs operands_;
  ffi::RemainingRets results_;
  ffi::Dictionary attributes_;
  Purpose purpose_;
  cudaStream_t stream_;
  std::optional<std::string> failure_;
};

// A string as a template argument.
template <size_t N>
struct Name {
  char text[N];

  constexpr Name(const char (&given)[N]) { std::copy_n(given, N, text); }
};

// Where the number of buffers is fixed, a handler takes them as parameters after its Call: first
// its operands, then its results.
template <Name kName>
struct In : Buffer {
  static constexpr bool kIsOperand = true;
  static constexpr std::string_view kText = kName.text;
};

template <Name kName>
struct Out : Buffer {
  static constexpr bool kIsOperand = false;
  static constexpr std::string_view kText = kName.text;
};

template <class... Parameters>
ffi::Error call_with_buffers(Call& call, ffi::Error (*handler)(Call&, Parameters...)) {
  int next_operand = -(0 + ... + Parameters::kIsOperand), next_result = 0;
  [[maybe_unused]] const auto next = [&]<class Parameter>() {
    return Parameter{Parameter::kIsOperand ? call.operand(next_operand++, Parameter::kText)
                                           : call.result(next_result++, Parameter::kText)};
  };
  // Braces evaluate in order.
  const std::tuple<Parameters...> buffers{next.template operator()<Parameters>()...};
  if (call.has_failed()) return call.failure();
  return std::apply([&](const auto&... each) { return handler(call, each...); }, buffers);
}

}  // namespace gpuops

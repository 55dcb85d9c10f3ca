#include "ffi/loading.h"

#include <mutex>
#include <string>
#include <unordered_set>

namespace gpuops {
namespace {

std::mutex mutex;
std::unordered_set<size_t> rehearsed;  // Fingerprints.

// A hash of all that a call chooses its kernels by: the handler, the device, the buffers' types
// and the attributes.
size_t fingerprint(const xla::ffi::Ffi& handler, const XLA_FFI_CallFrame& frame) {
  thread_local std::string bytes;
  bytes.clear();
  const auto add_array = [&](const void* data, size_t size) {
    bytes.append(static_cast<const char*>(data), size);
  };
  const auto add = [&](auto value) { add_array(&value, sizeof(value)); };
  const auto add_buffers = [&](void* const* buffers, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      const auto& buffer = *static_cast<const XLA_FFI_Buffer*>(buffers[i]);
      add(buffer.dtype);
      add(buffer.rank);
      add_array(buffer.dims, buffer.rank * sizeof(int64_t));
    }
  };
  const auto width = [](XLA_FFI_DataType dtype) {
    return xla::ffi::ByteWidth(xla::ffi::DataType(dtype));
  };

  int device = 0;
  cudaGetDevice(&device);
  add(device);
  add(&handler);
  add_buffers(frame.args.args, frame.args.size);
  add_buffers(frame.rets.rets, frame.rets.size);
  for (int64_t i = 0; i < frame.attrs.size; ++i) {
    if (frame.attrs.types[i] == XLA_FFI_AttrType_SCALAR) {
      const auto& scalar = *static_cast<const XLA_FFI_Scalar*>(frame.attrs.attrs[i]);
      add_array(scalar.value, width(scalar.dtype));
    } else if (frame.attrs.types[i] == XLA_FFI_AttrType_ARRAY) {
      const auto& array = *static_cast<const XLA_FFI_Array*>(frame.attrs.attrs[i]);
      add_array(array.data, array.size * width(array.dtype));
    }
  }
  return std::hash<std::string>{}(bytes);
}

}  // namespace

void rehearse(const std::function<void(cudaStream_t)>& launch) {
  // Not XLA's stream, on which other threads may have work that must not be captured.
  cudaStream_t stream;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) == cudaSuccess) {
    if (cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed) == cudaSuccess) {
      launch(stream);
      cudaGraph_t graph;
      if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
    }
    cudaStreamDestroy(stream);
  }
  cudaGetLastError();  // Clears any.
}

XLA_FFI_Error* once_for_each_kind_of_call(const xla::ffi::Ffi& handler, XLA_FFI_CallFrame* frame) {
  // XLA may also ask for a handler's metadata, in a frame that has no buffers.
  const auto* const extension = frame->extension_start;
  if (extension && extension->type == XLA_FFI_Extension_Metadata) return handler.Call(frame);

  const size_t call = fingerprint(handler, *frame);
  if (const std::scoped_lock lock(mutex); rehearsed.contains(call)) return nullptr;
  // Without the lock, since loading may wait for one device while another's thread needs it.
  XLA_FFI_Error* const error = handler.Call(frame);
  const std::scoped_lock lock(mutex);
  rehearsed.insert(call);
  return error;
}

void forget_rehearsals() {
  const std::scoped_lock lock(mutex);
  rehearsed.clear();
}

}  // namespace gpuops

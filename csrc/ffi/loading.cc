#include "ffi/loading.h"

#include <mutex>
#include <string>
#include <unordered_set>

#include "xla/ffi/api/ffi.h"

namespace gpuops {
namespace {

thread_local std::optional<cudaStream_t> stream_of_rehearsal;

std::mutex mutex;
std::unordered_set<size_t> rehearsed;  // Fingerprints.

// A hash of all that a call chooses its kernels by: the handler, the device, the buffers' types
// and the attributes.
size_t fingerprint(XLA_FFI_Handler* execute, const XLA_FFI_CallFrame& frame) {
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
  add(execute);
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

// Whether it succeeded. A failure is not reported: the call may never be executed, and if it is,
// it fails in the same way.
bool rehearse(XLA_FFI_Handler* execute, XLA_FFI_CallFrame frame) {
  // Not XLA's stream, on which other threads may have work that must not be captured.
  cudaStream_t stream;
  if (cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking) != cudaSuccess) return false;
  bool has_succeeded = false;
  if (cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed) == cudaSuccess) {
    frame.stage = XLA_FFI_ExecutionStage_EXECUTE;
    stream_of_rehearsal = stream;
    XLA_FFI_Error* const error = execute(&frame);
    stream_of_rehearsal.reset();
    has_succeeded = error == nullptr;
    if (error) {
      XLA_FFI_Error_Destroy_Args args{XLA_FFI_Error_Destroy_Args_STRUCT_SIZE, nullptr, error};
      frame.api->XLA_FFI_Error_Destroy(&args);
    }
    cudaGraph_t graph;
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  }
  cudaStreamDestroy(stream);
  return has_succeeded;
}

}  // namespace

XLA_FFI_Error* load_kernels(XLA_FFI_Handler* execute, XLA_FFI_CallFrame* frame) {
  const XLA_FFI_Extension_Base* const extension = frame->extension_start;
  if (extension && extension->type == XLA_FFI_Extension_Metadata) return execute(frame);

  // XLA initializes a program before every run, so the usual case must be quick.
  const size_t call = fingerprint(execute, *frame);
  if (const std::scoped_lock lock(mutex); rehearsed.contains(call)) return nullptr;
  // Without the lock, since loading may wait for a device while another device's thread needs it.
  if (rehearse(execute, *frame)) {
    const std::scoped_lock lock(mutex);
    rehearsed.insert(call);
  }
  cudaGetLastError();  // Clears any.
  return nullptr;
}

std::optional<cudaStream_t> rehearsal_stream() { return stream_of_rehearsal; }

void forget_rehearsals() {
  const std::scoped_lock lock(mutex);
  rehearsed.clear();
}

}  // namespace gpuops

// Tilewright's kernels as C functions, so that the Python benchmarks time them in the peers' own process.
// Each enqueues on the caller's stream, and returns null or an error message.

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string>

#include "tilewright/kernels.h"

namespace tw = tilewright;

/// Mirrors `_TensorArgument` in harness/shim.py.
struct TensorArgument {
  void* data;
  const char* dtype;
  std::size_t rank;
  std::int64_t shape[5];
  std::int64_t strides[5];

  tw::TensorView on(tw::Device device) const {
    return {device, data, tw::parse_dtype(dtype), tw::Shape(std::span(shape, rank)),
            tw::Shape(std::span(strides, rank))};
  }
};

namespace {

/// The message lasts until the thread's next failure.
const char* error_of(const auto& call) {
  thread_local std::string message;
  try {
    call();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}

}  // namespace

extern "C" const char* tilewright_bench_version() { return TILEWRIGHT_BENCH_VERSION; }

extern "C" const char* tilewright_bench_block_fp8_matmul(int device_index, void* stream,
                                                         const TensorArgument* a, const TensorArgument* b,
                                                         const TensorArgument* a_scale,
                                                         const TensorArgument* b_scale,
                                                         const TensorArgument* out) {
  return error_of([&] {
    const tw::Device device = tw::Device::cuda(device_index);
    tw::block_fp8_matmul(tw::Stream::borrow(device, stream), a->on(device), b->on(device),
                         a_scale->on(device), b_scale->on(device), out->on(device));
  });
}

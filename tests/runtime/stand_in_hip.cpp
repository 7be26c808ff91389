#include "tests/runtime/stand_in_hip.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>
#include <type_traits>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): HIP's own names.
struct ihipEvent_t {};
struct ihipGraph {};
struct hipGraphExec {};
struct ihipModuleSymbol_t {
  int device;
};
struct ihipModule_t {
  ihipModuleSymbol_t function;
};

namespace {

using tilewright::detail::hip::Description;
using tilewright::testing::HipState;

constexpr int invalid_value = 1;
constexpr int no_device = 100;
constexpr int invalid_device = 101;
constexpr int invalid_image = 200;
constexpr int invalid_handle = 400;
constexpr int capture_unsupported = 900;
constexpr int capture_unmatched = 903;

HipState& state() { return *tilewright_stand_in_hip_state(); }

int failure(int error) { return state().last_error = error; }

/// Records the call, and does `work` unless the test wants it to fail.
template <typename Work>
int call(const char* name, Work work) {
  state().calls.emplace_back(name);
  if (const auto planned = state().failures.find(name); planned != state().failures.end())
    return failure(planned->second);
  if constexpr (std::is_void_v<decltype(work())>) {
    work();
    return 0;
  } else {
    const int result = work();
    return result == 0 ? 0 : failure(result);
  }
}

/// For what a thread may do during a capture only in the relaxed mode.
template <typename Work>
int unsafe_call(const char* name, Work work) {
  return state().captures > 0 && state().capture_mode != 2 ? failure(capture_unsupported) : call(name, work);
}

template <typename Handle>
void create(Handle** handle, Handle value = {}) {
  *handle = new Handle(value);
  ++state().live_handles;
}

template <typename Handle>
void destroy(Handle* handle) {
  delete handle;
  --state().live_handles;
}

bool is_recording(ihipStream_t* stream) { return stream != nullptr && stream->capturing; }

int copy(const char* name, void* to, const void* from, std::size_t bytes, ihipStream_t* stream) {
  return call(name, [&] {
    if (!is_recording(stream)) std::memcpy(to, from, bytes);
  });
}

}  // namespace

extern "C" {

HipState* tilewright_stand_in_hip_state() {
  static HipState* const instance = [] {
    auto* made = new HipState;
    const char* gpus = std::getenv("STAND_IN_HIP_GPUS");
    std::istringstream words(gpus != nullptr ? gpus : "");
    for (std::string word; words >> word;) made->architectures.push_back(word);
    return made;
  }();
  return instance;
}

const char* hipGetErrorName(int error) { return error == 209 ? "hipErrorNoBinaryForGpu" : "hipErrorOther"; }
const char* hipGetErrorString(int) { return "the stand-in's words"; }
int hipGetLastError() { return std::exchange(state().last_error, 0); }
int hipInit(unsigned) { return state().architectures.empty() ? failure(no_device) : 0; }
int hipRuntimeGetVersion(int* version) {
  return call(__func__, [&] { *version = state().version; });
}
int hipGetDeviceCount(int* count) {
  *count = static_cast<int>(state().architectures.size());
  return hipInit(0);
}
int hipGetDevice(int* device) {
  *device = state().current_device;
  return 0;
}
int hipSetDevice(int device) {
  if (device < 0 || device >= std::ssize(state().architectures)) return failure(invalid_device);
  state().current_device = device;
  return 0;
}
int hipThreadExchangeStreamCaptureMode(int* mode) {
  std::swap(*mode, state().capture_mode);
  return 0;
}

int hipGetDevicePropertiesR0600(Description* description, int device) {
  return call(__func__, [&] {
    std::memset(description, 'x', sizeof(*description));
    const std::string architecture = state().architectures.at(device) + ":sramecc+:xnack-";
    std::memcpy(description->architecture.data(), architecture.c_str(), architecture.size() + 1);
  });
}
int hipDeviceGetName(char* name, int size, int) {
  return call(__func__, [&] { std::snprintf(name, size, "%s", state().name.c_str()); });
}
int hipDeviceGetPCIBusId(char* id, int size, int device) {
  return call(__func__, [&] { std::snprintf(id, size, "FFFF:C1:00.%d", device); });
}
int hipDeviceGetAttribute(int* value, int attribute, int) {
  *value = attribute == 63 ? 304 : 65536;
  return attribute == 63 || attribute == 74 ? 0 : failure(invalid_value);
}
int hipDeviceTotalMem(std::size_t* bytes, int) {
  return call(__func__, [&] { *bytes = std::size_t{192} << 30; });
}

int hipMalloc(void** memory, std::size_t bytes) {
  return unsafe_call(__func__, [&] {
    *memory = std::aligned_alloc(256, bytes);
    ++state().live_handles;
  });
}
int hipFree(void* memory) {
  return unsafe_call(__func__, [&] {
    std::free(memory);
    --state().live_handles;
  });
}
int hipMemcpyHtoDAsync(void* to, const void* from, std::size_t bytes, ihipStream_t* stream) {
  return copy(__func__, to, from, bytes, stream);
}
int hipMemcpyDtoHAsync(void* to, void* from, std::size_t bytes, ihipStream_t* stream) {
  return copy(__func__, to, from, bytes, stream);
}
int hipMemcpyDtoDAsync(void* to, void* from, std::size_t bytes, ihipStream_t* stream) {
  return copy(__func__, to, from, bytes, stream);
}
int hipMemsetD8Async(void* to, unsigned char value, std::size_t bytes, ihipStream_t* stream) {
  return call(__func__, [&] {
    if (!is_recording(stream)) std::memset(to, value, bytes);
  });
}

int hipStreamCreateWithFlags(ihipStream_t** stream, unsigned flags) {
  if (flags != 1) return failure(invalid_value);
  return call(__func__, [&] { create(stream, {state().current_device}); });
}
int hipStreamDestroy(ihipStream_t* stream) {
  return call(__func__, [&] { destroy(stream); });
}
int hipGetStreamDeviceId(ihipStream_t* stream) { return stream->device; }
int hipStreamSynchronize(ihipStream_t* stream) {
  return unsafe_call(__func__, [&] { return is_recording(stream) ? capture_unsupported : 0; });
}
int hipStreamIsCapturing(ihipStream_t* stream, int* status) {
  *status = is_recording(stream) ? 1 : 0;
  return 0;
}
int hipStreamBeginCapture(ihipStream_t* stream, int) {
  return call(__func__, [&] {
    stream->capturing = true;
    ++state().captures;
  });
}
int hipStreamEndCapture(ihipStream_t* stream, ihipGraph** graph) {
  if (!std::exchange(stream->capturing, false)) return failure(capture_unmatched);
  --state().captures;
  return call(__func__, [&] { create(graph); });
}

int hipEventCreateWithFlags(ihipEvent_t** event, unsigned) {
  return call(__func__, [&] { create(event); });
}
int hipEventDestroy(ihipEvent_t* event) {
  return call(__func__, [&] { destroy(event); });
}
int hipEventRecord(ihipEvent_t*, ihipStream_t*) {
  return call(__func__, [] {});
}
int hipEventSynchronize(ihipEvent_t*) {
  return unsafe_call(__func__, [] {});
}
int hipEventElapsedTime(float* milliseconds, ihipEvent_t*, ihipEvent_t*) {
  return call(__func__, [&] { *milliseconds = 250; });
}

int hipGraphInstantiateWithFlags(hipGraphExec** instance, ihipGraph*, unsigned long long) {
  return call(__func__, [&] { create(instance); });
}
int hipGraphDestroy(ihipGraph* graph) {
  return call(__func__, [&] { destroy(graph); });
}
int hipGraphLaunch(hipGraphExec*, ihipStream_t*) {
  return call(__func__, [] {});
}
int hipGraphExecDestroy(hipGraphExec* instance) {
  return call(__func__, [&] { destroy(instance); });
}

int hipModuleLoadData(ihipModule_t** module, const void* image) {
  if (state().while_loading) state().while_loading();
  return unsafe_call(__func__, [&] {
    if (std::strncmp(static_cast<const char*>(image), "\177ELF", 4) != 0) return invalid_image;
    state().code_object = image;
    *module = new ihipModule_t{{state().current_device}};
    ++state().live_modules;
    return 0;
  });
}
int hipModuleUnload(ihipModule_t* module) {
  return unsafe_call(__func__, [&] {
    delete module;
    --state().live_modules;
  });
}
int hipModuleGetFunction(ihipModuleSymbol_t** function, ihipModule_t* module, const char* symbol) {
  return call(__func__, [&] {
    state().symbol = symbol;
    *function = &module->function;
  });
}
int hipFuncGetAttribute(int* value, int attribute, ihipModuleSymbol_t*) {
  return call(__func__, [&] { *value = attribute == 4 ? 96 : 12; });
}
int hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, ihipModuleSymbol_t*, int, std::size_t) {
  return call(__func__, [&] { *blocks = 2; });
}
int hipModuleLaunchKernel(ihipModuleSymbol_t* function, unsigned x, unsigned y, unsigned z,
                          unsigned threads_x, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                          ihipStream_t* stream, void** parameters, void** extra) {
  return call(__func__, [&] {
    const int device = state().current_device;
    if (function->device != device || (stream != nullptr && stream->device != device)) return invalid_handle;
    if (extra != nullptr) return invalid_value;
    std::vector<std::uint64_t> arguments;
    for (const int bytes : state().argument_bytes)
      std::memcpy(&arguments.emplace_back(), *parameters++, bytes);
    state().launches.push_back(
        {device, stream, {x, y, z}, {threads_x, threads_y, threads_z}, shared_bytes, arguments});
    return 0;
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

#define TILEWRIGHT_MATCH(name, symbol, parameters) \
  static_assert(std::is_same_v<decltype(symbol), int parameters>);
TILEWRIGHT_HIP_FUNCTIONS(TILEWRIGHT_MATCH)

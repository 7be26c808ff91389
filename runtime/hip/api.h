// The part of the HIP runtime that we call, declared here so that building needs no ROCm.
// A test holds every line against hip_runtime_api.h.
#pragma once

#include <array>
#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming): HIP's own tags, so that handles have the same types.
struct ihipStream_t;
struct ihipEvent_t;
struct ihipGraph;
struct hipGraphExec;
struct ihipModule_t;
struct ihipModuleSymbol_t;
// NOLINTEND(readability-identifier-naming)

namespace tilewright::detail::hip {

using Result = int;

/// `hipDeviceProp_t` from ROCm 6 on. Nothing else gives the architecture.
struct alignas(8) Description {
  std::array<char, 1160> before;
  std::array<char, 256> architecture;  ///< "gfx942:sramecc+:xnack-"
  std::array<char, 56> after;
};

// X(our name, HIP's name, value)
#define TILEWRIGHT_HIP_CONSTANTS(X)                                        \
  X(success, hipSuccess, 0)                                                \
  X(error_no_device, hipErrorNoDevice, 100)                                \
  X(error_launch_out_of_resources, hipErrorLaunchOutOfResources, 701)      \
  X(attribute_compute_units, hipDeviceAttributeMultiprocessorCount, 63)    \
  X(attribute_shared_bytes, hipDeviceAttributeMaxSharedMemoryPerBlock, 74) \
  X(function_local_bytes, HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)          \
  X(function_registers, HIP_FUNC_ATTRIBUTE_NUM_REGS, 4)

// X(our name, the exported symbol, parameters). Each returns an int: a `Result`, but for `stream_device`.
// clang-format off
#define TILEWRIGHT_HIP_LASTING_FUNCTIONS(X)                                                                 \
  X(init, hipInit, (unsigned))                                                                              \
  X(get_version, hipRuntimeGetVersion, (int*))                                                              \
  X(take_last_error, hipGetLastError, ())                                                                   \
  X(device_count, hipGetDeviceCount, (int*))                                                                \
  X(device_current, hipGetDevice, (int*))                                                                   \
  X(device_choose, hipSetDevice, (int))                                                                     \
  X(device_name, hipDeviceGetName, (char*, int, int))                                                       \
  X(device_attribute, hipDeviceGetAttribute, (int*, int, int))                                              \
  X(device_memory, hipDeviceTotalMem, (std::size_t*, int))                                                  \
  X(device_bus_id, hipDeviceGetPCIBusId, (char*, int, int))                                                 \
  X(memory_allocate, hipMalloc, (void**, std::size_t))                                                      \
  X(memory_free, hipFree, (void*))                                                                          \
  X(copy_to_device, hipMemcpyHtoDAsync, (void*, const void*, std::size_t, ihipStream_t*))                   \
  X(copy_to_host, hipMemcpyDtoHAsync, (void*, void*, std::size_t, ihipStream_t*))                           \
  X(copy_on_device, hipMemcpyDtoDAsync, (void*, void*, std::size_t, ihipStream_t*))                         \
  X(fill, hipMemsetD8Async, (void*, unsigned char, std::size_t, ihipStream_t*))                             \
  X(stream_create, hipStreamCreateWithFlags, (ihipStream_t**, unsigned))                                    \
  X(stream_destroy, hipStreamDestroy, (ihipStream_t*))                                                      \
  X(stream_device, hipGetStreamDeviceId, (ihipStream_t*))                                                   \
  X(stream_synchronize, hipStreamSynchronize, (ihipStream_t*))                                              \
  X(capture_status, hipStreamIsCapturing, (ihipStream_t*, int*))                                            \
  X(capture_begin, hipStreamBeginCapture, (ihipStream_t*, int))                                             \
  X(capture_end, hipStreamEndCapture, (ihipStream_t*, ihipGraph**))                                         \
  X(capture_mode_exchange, hipThreadExchangeStreamCaptureMode, (int*))                                      \
  X(event_create, hipEventCreateWithFlags, (ihipEvent_t**, unsigned))                                       \
  X(event_destroy, hipEventDestroy, (ihipEvent_t*))                                                         \
  X(event_record, hipEventRecord, (ihipEvent_t*, ihipStream_t*))                                            \
  X(event_synchronize, hipEventSynchronize, (ihipEvent_t*))                                                 \
  X(event_elapsed, hipEventElapsedTime, (float*, ihipEvent_t*, ihipEvent_t*))                               \
  X(graph_instantiate, hipGraphInstantiateWithFlags, (hipGraphExec**, ihipGraph*, unsigned long long))      \
  X(graph_destroy, hipGraphDestroy, (ihipGraph*))                                                           \
  X(graph_launch, hipGraphLaunch, (hipGraphExec*, ihipStream_t*))                                           \
  X(graph_instance_destroy, hipGraphExecDestroy, (hipGraphExec*))                                           \
  X(module_load, hipModuleLoadData, (ihipModule_t**, const void*))                                          \
  X(module_unload, hipModuleUnload, (ihipModule_t*))                                                        \
  X(module_function, hipModuleGetFunction, (ihipModuleSymbol_t**, ihipModule_t*, const char*))              \
  X(function_attribute, hipFuncGetAttribute, (int*, int, ihipModuleSymbol_t*))                              \
  X(occupancy, hipModuleOccupancyMaxActiveBlocksPerMultiprocessor,                                          \
    (int*, ihipModuleSymbol_t*, int, std::size_t))                                                          \
  X(launch, hipModuleLaunchKernel,                                                                          \
    (ihipModuleSymbol_t*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,             \
     ihipStream_t*, void**, void**))

// The plain name still fills ROCm 5's structure.
#define TILEWRIGHT_HIP_FUNCTIONS(X)                                                                         \
  TILEWRIGHT_HIP_LASTING_FUNCTIONS(X)                                                                       \
  X(device_description, hipGetDevicePropertiesR0600, (Description*, int))
// clang-format on

/// `hipGetErrorName` and `hipGetErrorString`.
using ErrorText = const char*(Result);

#define TILEWRIGHT_DECLARE(name, vendor_name, value) constexpr int name = value;
TILEWRIGHT_HIP_CONSTANTS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

}  // namespace tilewright::detail::hip

// The part of the CUDA Driver API that we call, declared here so that building needs no toolkit.
// A test holds every line against cuda.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// NOLINTBEGIN(readability-identifier-naming): cuda.h's own tags, so that handles have the same types.
struct CUctx_st;
struct CUstream_st;
struct CUevent_st;
struct CUgraph_st;
struct CUgraphExec_st;
struct CUlinkState_st;
struct CUlib_st;
struct CUkern_st;
struct CUfunc_st;
// NOLINTEND(readability-identifier-naming)

namespace tilewright::detail::cuda {

using Result = int;
using DevicePointer = unsigned long long;

struct alignas(128) EncodedTensorMap {
  std::array<std::uint64_t, 16> opaque;
};

struct LaunchAttribute {
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  CUstream_st* stream;
  LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct DeviceResource {
  int type;
  std::array<unsigned char, 92> reserved;
  unsigned multiprocessors;
  std::array<unsigned, 11> more;
};

// X(our name, cuda.h's name, value)
#define TILEWRIGHT_CUDA_CONSTANTS(X)                                                   \
  X(success, CUDA_SUCCESS, 0)                                                          \
  X(error_invalid_ptx, CUDA_ERROR_INVALID_PTX, 218)                                    \
  X(error_unsupported_ptx_version, CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)            \
  X(error_launch_out_of_resources, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)            \
  X(error_invalid_cluster_size, CUDA_ERROR_INVALID_CLUSTER_SIZE, 912)                  \
  X(resource_multiprocessors, CU_DEV_RESOURCE_TYPE_SM, 1)                              \
  X(attribute_multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)           \
  X(attribute_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)      \
  X(attribute_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)      \
  X(attribute_shared_bytes, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(function_local_bytes, CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, 3)                       \
  X(function_registers, CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                                 \
  X(function_dynamic_shared_limit, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(launch_cluster, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                          \
  X(launch_dependent, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, 6)        \
  X(jit_info_log, CU_JIT_INFO_LOG_BUFFER, 3)                                           \
  X(jit_info_log_size, CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES, 4)                           \
  X(jit_error_log, CU_JIT_ERROR_LOG_BUFFER, 5)                                         \
  X(jit_error_log_size, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, 6)                         \
  X(jit_target, CU_JIT_TARGET, 9)                                                      \
  X(jit_verbose, CU_JIT_LOG_VERBOSE, 12)                                               \
  X(jit_line_info, CU_JIT_GENERATE_LINE_INFO, 13)                                      \
  X(jit_input_ptx, CU_JIT_INPUT_PTX, 1)                                                \
  X(jit_accelerated_target, CU_COMPUTE_ACCELERATED_TARGET_BASE, 0x10000)               \
  X(map_uint8, CU_TENSOR_MAP_DATA_TYPE_UINT8, 0)                                       \
  X(map_uint16, CU_TENSOR_MAP_DATA_TYPE_UINT16, 1)                                     \
  X(map_uint32, CU_TENSOR_MAP_DATA_TYPE_UINT32, 2)                                     \
  X(map_int64, CU_TENSOR_MAP_DATA_TYPE_INT64, 5)                                       \
  X(map_no_interleave, CU_TENSOR_MAP_INTERLEAVE_NONE, 0)                               \
  X(map_no_swizzle, CU_TENSOR_MAP_SWIZZLE_NONE, 0)                                     \
  X(map_swizzle_32, CU_TENSOR_MAP_SWIZZLE_32B, 1)                                      \
  X(map_swizzle_64, CU_TENSOR_MAP_SWIZZLE_64B, 2)                                      \
  X(map_swizzle_128, CU_TENSOR_MAP_SWIZZLE_128B, 3)                                    \
  X(map_promote_256, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, 3)                            \
  X(map_fill_zero, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE, 0)

// X(our name, the exported symbol, parameters). Each returns a `Result`, and is in every CUDA 12 driver.
// clang-format off
#define TILEWRIGHT_CUDA_FUNCTIONS(X)                                                                        \
  X(init, cuInit, (unsigned))                                                                               \
  X(get_version, cuDriverGetVersion, (int*))                                                                \
  X(get_error_name, cuGetErrorName, (Result, const char**))                                                 \
  X(get_error_string, cuGetErrorString, (Result, const char**))                                             \
  X(device_count, cuDeviceGetCount, (int*))                                                                 \
  X(device_get, cuDeviceGet, (int*, int))                                                                   \
  X(device_name, cuDeviceGetName, (char*, int, int))                                                        \
  X(device_attribute, cuDeviceGetAttribute, (int*, int, int))                                               \
  X(device_memory, cuDeviceTotalMem_v2, (std::size_t*, int))                                                \
  X(primary_context_retain, cuDevicePrimaryCtxRetain, (CUctx_st**, int))                                    \
  X(context_current, cuCtxGetCurrent, (CUctx_st**))                                                         \
  X(context_device, cuCtxGetDevice, (int*))                                                                 \
  X(context_push, cuCtxPushCurrent_v2, (CUctx_st*))                                                         \
  X(context_pop, cuCtxPopCurrent_v2, (CUctx_st**))                                                          \
  X(memory_allocate, cuMemAlloc_v2, (DevicePointer*, std::size_t))                                          \
  X(memory_free, cuMemFree_v2, (DevicePointer))                                                             \
  X(copy_to_device, cuMemcpyHtoDAsync_v2, (DevicePointer, const void*, std::size_t, CUstream_st*))          \
  X(copy_to_host, cuMemcpyDtoHAsync_v2, (void*, DevicePointer, std::size_t, CUstream_st*))                  \
  X(copy_on_device, cuMemcpyDtoDAsync_v2, (DevicePointer, DevicePointer, std::size_t, CUstream_st*))        \
  X(fill, cuMemsetD8Async, (DevicePointer, unsigned char, std::size_t, CUstream_st*))                       \
  X(stream_create, cuStreamCreate, (CUstream_st**, unsigned))                                               \
  X(stream_destroy, cuStreamDestroy_v2, (CUstream_st*))                                                     \
  X(stream_context, cuStreamGetCtx, (CUstream_st*, CUctx_st**))                                             \
  X(stream_synchronize, cuStreamSynchronize, (CUstream_st*))                                                \
  X(capture_status, cuStreamIsCapturing, (CUstream_st*, int*))                                              \
  X(capture_begin, cuStreamBeginCapture_v2, (CUstream_st*, int))                                            \
  X(capture_end, cuStreamEndCapture, (CUstream_st*, CUgraph_st**))                                          \
  X(capture_mode_exchange, cuThreadExchangeStreamCaptureMode, (int*))                                       \
  X(event_create, cuEventCreate, (CUevent_st**, unsigned))                                                  \
  X(event_destroy, cuEventDestroy_v2, (CUevent_st*))                                                        \
  X(event_record, cuEventRecord, (CUevent_st*, CUstream_st*))                                               \
  X(event_synchronize, cuEventSynchronize, (CUevent_st*))                                                   \
  X(event_elapsed, cuEventElapsedTime, (float*, CUevent_st*, CUevent_st*))                                  \
  X(graph_instantiate, cuGraphInstantiateWithFlags, (CUgraphExec_st**, CUgraph_st*, unsigned long long))    \
  X(graph_destroy, cuGraphDestroy, (CUgraph_st*))                                                           \
  X(graph_launch, cuGraphLaunch, (CUgraphExec_st*, CUstream_st*))                                           \
  X(graph_instance_destroy, cuGraphExecDestroy, (CUgraphExec_st*))                                          \
  X(link_create, cuLinkCreate_v2, (unsigned, int*, void**, CUlinkState_st**))                               \
  X(link_add, cuLinkAddData_v2,                                                                             \
    (CUlinkState_st*, int, void*, std::size_t, const char*, unsigned, int*, void**))                        \
  X(link_complete, cuLinkComplete, (CUlinkState_st*, void**, std::size_t*))                                 \
  X(link_destroy, cuLinkDestroy, (CUlinkState_st*))                                                         \
  X(library_load, cuLibraryLoadData,                                                                        \
    (CUlib_st**, const void*, int*, void**, unsigned, int*, void**, unsigned))                              \
  X(library_unload, cuLibraryUnload, (CUlib_st*))                                                           \
  X(library_kernel, cuLibraryGetKernel, (CUkern_st**, CUlib_st*, const char*))                              \
  X(kernel_function, cuKernelGetFunction, (CUfunc_st**, CUkern_st*))                                        \
  X(kernel_set_attribute, cuKernelSetAttribute, (int, int, CUkern_st*, int))                                \
  X(function_attribute, cuFuncGetAttribute, (int*, int, CUfunc_st*))                                        \
  X(occupancy, cuOccupancyMaxActiveBlocksPerMultiprocessor, (int*, CUfunc_st*, int, std::size_t))           \
  X(launch, cuLaunchKernel,                                                                                 \
    (CUfunc_st*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream_st*,        \
     void**, void**))                                                                                       \
  X(cluster_occupancy, cuOccupancyMaxActiveClusters, (int*, CUfunc_st*, const LaunchConfig*))               \
  X(largest_cluster, cuOccupancyMaxPotentialClusterSize, (int*, CUfunc_st*, const LaunchConfig*))           \
  X(launch_with_attributes, cuLaunchKernelEx, (const LaunchConfig*, CUfunc_st*, void**, void**))            \
  X(encode_tensor_map, cuTensorMapEncodeTiled,                                                              \
    (EncodedTensorMap*, int, std::uint32_t, void*, const std::uint64_t*, const std::uint64_t*,              \
     const std::uint32_t*, const std::uint32_t*, int, int, int, int))

// Likewise, but null in a driver from before green contexts, which came with CUDA 12.4.
#define TILEWRIGHT_CUDA_NEWER_FUNCTIONS(X) \
  X(context_resource, cuCtxGetDevResource, (CUctx_st*, DeviceResource*, int))
// clang-format on

#define TILEWRIGHT_DECLARE(name, vendor_name, value) constexpr int name = value;
TILEWRIGHT_CUDA_CONSTANTS(TILEWRIGHT_DECLARE)
#undef TILEWRIGHT_DECLARE

}  // namespace tilewright::detail::cuda

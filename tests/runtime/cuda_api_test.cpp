// Holds our declarations of the CUDA Driver API against the vendor's header.
#include <catch2/catch.hpp>

#if __has_include(<cuda.h>)
#include <cuda.h>

#include <type_traits>

#include "runtime/cuda/api.h"
#include "runtime/gpu/handles.h"

namespace tilewright::detail::cuda {
namespace {

/// A type from cuda.h as we spell it: enumerations are `int`.
template <typename T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <typename T>
struct Ours<T*> {
  using Type = Ours<T>::Type*;
};
template <>
struct Ours<CUtensorMap> {
  using Type = EncodedTensorMap;
};
template <>
struct Ours<const CUlaunchConfig> {
  using Type = const LaunchConfig;
};
template <>
struct Ours<CUdevResource> {
  using Type = DeviceResource;
};
template <typename... Parameters>
struct Ours<CUresult(Parameters...)> {
  using Type = Result(typename Ours<Parameters>::Type...);
};

TEST_CASE("the CUDA constants agree with cuda.h", "[cuda]") {
#define TILEWRIGHT_COMPARE(name, vendor_name, value) CHECK(name == static_cast<int>(vendor_name));
  TILEWRIGHT_CUDA_CONSTANTS(TILEWRIGHT_COMPARE)
#undef TILEWRIGHT_COMPARE
  CHECK(gpu::success == CUDA_SUCCESS);
  CHECK(gpu::error_out_of_memory == CUDA_ERROR_OUT_OF_MEMORY);
  CHECK(gpu::stream_non_blocking == CU_STREAM_NON_BLOCKING);
  CHECK(gpu::capture_status_none == CU_STREAM_CAPTURE_STATUS_NONE);
  CHECK(gpu::capture_mode_thread_local == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  CHECK(gpu::capture_mode_relaxed == CU_STREAM_CAPTURE_MODE_RELAXED);
  CHECK(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
  CHECK(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
  CHECK(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
  CHECK(offsetof(LaunchConfig, shared_bytes) == offsetof(CUlaunchConfig, sharedMemBytes));
  CHECK(offsetof(LaunchConfig, attribute_count) == offsetof(CUlaunchConfig, numAttrs));
  CHECK(sizeof(DeviceResource) == sizeof(CUdevResource));
  CHECK(offsetof(DeviceResource, multiprocessors) == offsetof(CUdevResource, sm.smCount));
  CHECK(sizeof(EncodedTensorMap) == sizeof(CUtensorMap));
  CHECK(alignof(EncodedTensorMap) >= alignof(CUtensorMap));
}

#define TILEWRIGHT_SPELL(symbol) #symbol
#define TILEWRIGHT_EXPAND(symbol) TILEWRIGHT_SPELL(symbol)

TEST_CASE("the CUDA signatures and symbol versions agree with cuda.h", "[cuda]") {
  // cuda.h turns a superseded name into its successor with a macro. The successor of cuEventElapsedTime is
  // missing from drivers before CUDA 12.8, so we keep the original.
#define TILEWRIGHT_COMPARE(name, symbol, parameters)                            \
  {                                                                             \
    const std::string ours = #symbol;                                           \
    CAPTURE(ours);                                                              \
    CHECK(std::is_same_v<Ours<decltype(symbol)>::Type, Result parameters>);     \
    if (ours != "cuEventElapsedTime") CHECK(ours == TILEWRIGHT_EXPAND(symbol)); \
  }
  TILEWRIGHT_CUDA_FUNCTIONS(TILEWRIGHT_COMPARE)
  TILEWRIGHT_CUDA_NEWER_FUNCTIONS(TILEWRIGHT_COMPARE)
#undef TILEWRIGHT_COMPARE
}

}  // namespace
}  // namespace tilewright::detail::cuda

#else

TEST_CASE("the CUDA declarations agree with cuda.h", "[cuda][not-built]") { FAIL("cuda.h was not found"); }

#endif

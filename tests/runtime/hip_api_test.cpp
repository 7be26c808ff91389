// Holds our declarations of the HIP runtime against the vendor's header.
#include <catch2/catch.hpp>

#if __has_include(<hip/hip_runtime_api.h>)
#define __HIP_PLATFORM_AMD__           // NOLINT(readability-identifier-naming)
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT(readability-identifier-naming)
#include <hip/hip_runtime_api.h>

#include <type_traits>

#include "runtime/gpu/handles.h"
#include "runtime/hip/api.h"

namespace tilewright::detail::hip {
namespace {

/// A type as the ABI sees it: enumerations are `int`, and `const`, which releases differ in, is nothing.
template <typename T>
struct Plain {
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <typename T>
struct Plain<T*> {
  using Type = Plain<std::remove_const_t<T>>::Type*;
};
template <>
struct Plain<hipDeviceProp_t> {
  using Type = Description;
};
template <typename Return, typename... Parameters>
struct Plain<Return(Parameters...)> {
  using Type = Plain<Return>::Type(typename Plain<Parameters>::Type...);
};

template <typename Ours, typename Theirs>
bool agrees(Theirs*) {
  return std::is_same_v<typename Plain<Theirs>::Type, typename Plain<Ours>::Type>;
}

#define TILEWRIGHT_COMPARE_FUNCTION(name, symbol, parameters) \
  {                                                           \
    INFO(#symbol);                                            \
    CHECK(agrees<Result parameters>(&symbol));                \
  }

TEST_CASE("the HIP constants agree with hip_runtime_api.h", "[hip]") {
#define TILEWRIGHT_COMPARE(name, vendor_name, value) CHECK(name == static_cast<int>(vendor_name));
  TILEWRIGHT_HIP_CONSTANTS(TILEWRIGHT_COMPARE)
#undef TILEWRIGHT_COMPARE
  CHECK(gpu::success == hipSuccess);
  CHECK(gpu::error_out_of_memory == hipErrorOutOfMemory);
  CHECK(gpu::stream_non_blocking == hipStreamNonBlocking);
  CHECK(gpu::capture_status_none == hipStreamCaptureStatusNone);
  CHECK(gpu::capture_mode_thread_local == hipStreamCaptureModeThreadLocal);
  CHECK(gpu::capture_mode_relaxed == hipStreamCaptureModeRelaxed);
}

TEST_CASE("the HIP signatures agree with hip_runtime_api.h", "[hip]") {
  TILEWRIGHT_HIP_LASTING_FUNCTIONS(TILEWRIGHT_COMPARE_FUNCTION)
  CHECK(agrees<ErrorText>(&hipGetErrorName));
  CHECK(agrees<ErrorText>(&hipGetErrorString));
}

#if HIP_VERSION_MAJOR >= 6
TEST_CASE("the HIP device description agrees with hip_runtime_api.h", "[hip]") {
  TILEWRIGHT_HIP_FUNCTIONS(TILEWRIGHT_COMPARE_FUNCTION)
  CHECK(sizeof(Description) == sizeof(hipDeviceProp_t));
  CHECK(alignof(Description) == alignof(hipDeviceProp_t));
  CHECK(offsetof(Description, architecture) == offsetof(hipDeviceProp_t, gcnArchName));
  CHECK(sizeof(Description::architecture) == sizeof(hipDeviceProp_t::gcnArchName));
}
#else
TEST_CASE("the HIP device description agrees with that of ROCm 6 or later", "[hip][not-built]") {
  FAIL("the headers are older");
}
#endif

}  // namespace
}  // namespace tilewright::detail::hip

#else

TEST_CASE("the HIP declarations agree with hip_runtime_api.h", "[hip][not-built]") {
  FAIL("the header was not found");
}

#endif

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
add_library(tilewright_simulator STATIC ${sources})
target_include_directories(tilewright_simulator PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright_simulator PRIVATE tilewright tilewright_fmt)
target_precompile_headers(tilewright_simulator PRIVATE <fmt/format.h> <deque> ${TILEWRIGHT_COMMON_HEADERS})
# Optimised in every build type. A product and a sum must round as the simulated code says, not be fused.
target_compile_options(tilewright_simulator PRIVATE -O2 -ffp-contract=off -fno-math-errno -fno-strict-aliasing)

include(CheckCXXSourceRuns)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx2\") || !__builtin_cpu_supports(\"fma\"); }"
                        TILEWRIGHT_HOST_HAS_AVX2)
endif()
if(TILEWRIGHT_HOST_HAS_AVX2)
  target_compile_options(tilewright_simulator PRIVATE -mavx2 -mfma)
endif()
target_link_libraries(tilewright-tests PRIVATE tilewright_simulator)

# Each file of language, kernel and lesson tests runs again on each simulated target. The AMD targets
# differ only in dots, number formats and atomics, so two of them run only those tests of the language.
file(GLOB suites CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ../dsl/*_test.cpp ../kernels/*_test.cpp
     ../examples/*_test.cpp)
foreach(target IN ITEMS sm_90a sm_80 gfx942 gfx950 gfx90a)
  foreach(suite IN LISTS suites)
    if(target MATCHES "gfx950|gfx90a" AND suite MATCHES "/dsl/" AND NOT suite MATCHES "/(dot|bits|elementwise|atomics)_test")
      continue()
    endif()
    add_test(NAME "sim:${target} ${suite}" COMMAND tilewright-tests --source ${suite})
    set_tests_properties("sim:${target} ${suite}" PROPERTIES ENVIRONMENT TILEWRIGHT_TEST_DEVICE=sim:${target}
                         LABELS simulated SKIP_RETURN_CODE 77 TIMEOUT 900)
  endforeach()
endforeach()

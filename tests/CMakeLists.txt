find_package(Catch2 2.13 REQUIRED)
include(Catch)

# Catch2's implementation takes long to compile, so it stands alone and never changes.
add_library(tilewright_catch STATIC catch.cpp)
target_include_directories(tilewright_catch PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright_catch PUBLIC Catch2::Catch2)
target_compile_options(tilewright_catch PRIVATE -O0)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *_test.cpp)
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp differential/*.cpp)
# The layout algebra needs no LLVM, and the compiler library hides it.
add_executable(tilewright-tests ${test_sources} ${support_sources} ../compiler/gpu/layout.cpp)
target_include_directories(tilewright-tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright-tests PRIVATE tilewright tilewright_catch tilewright_fmt
                                               nlohmann_json::nlohmann_json Threads::Threads ${CMAKE_DL_LIBS})
# Optimising assertion macros costs more time than it saves.
target_compile_options(tilewright-tests PRIVATE -O1)
target_precompile_headers(tilewright-tests PRIVATE <catch2/catch.hpp> <fmt/format.h> ${TILEWRIGHT_COMMON_HEADERS})
foreach(needed_at_run_time IN ITEMS tilewright_compiler tilewright-cli lesson-07-swiglu)
  if(TARGET ${needed_at_run_time})
    add_dependencies(tilewright-tests ${needed_at_run_time})
  endif()
endforeach()
configure_file(tools/h100_matmul_times.csv ${PROJECT_BINARY_DIR}/share COPYONLY)
set(TILEWRIGHT_TEST_UPSTREAM_CONFIGS ${PROJECT_SOURCE_DIR}/../shared/configs
    CACHE PATH "SGLang's and vLLM's config files; the tests that read them are skipped without")
if(EXISTS ${TILEWRIGHT_TEST_UPSTREAM_CONFIGS})
  set(environment ENVIRONMENT TILEWRIGHT_TEST_UPSTREAM_CONFIGS=${TILEWRIGHT_TEST_UPSTREAM_CONFIGS})
endif()
catch_discover_tests(tilewright-tests PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 900 ${environment})

add_library(tilewright_mistakes OBJECT dsl/mistakes.cpp) # With no mistake chosen, it compiles.
target_link_libraries(tilewright_mistakes PRIVATE tilewright)
function(add_mistake mistake message)
  add_test(NAME "the C++ compiler explains ${mistake}"
           COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -D${mistake} -I${PROJECT_BINARY_DIR}/include
                   ${CMAKE_CURRENT_SOURCE_DIR}/dsl/mistakes.cpp)
  set_tests_properties("the C++ compiler explains ${mistake}" PROPERTIES PASS_REGULAR_EXPRESSION "${message}")
endfunction()
add_mistake(TOO_FEW "one argument for each parameter")
add_mistake(BRANCH_ON_TILE "Write when.condition, body.")
add_mistake(TOO_MANY "one argument for each parameter")

foreach(folder IN ITEMS compiler runtime simulator tuner)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

cmake_minimum_required(VERSION 3.25)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_BUILD_TESTS "Build the tests, examples and benchmark support" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_BUILD_COMPILER "Build the compiler library, the only part that needs LLVM" ON)
option(TILEWRIGHT_INSTALL "Add the rules that install and package it" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" ${PROJECT_IS_TOP_LEVEL})
set(TILEWRIGHT_COMPILER_LIBRARY "" CACHE FILEPATH "The compiler library of this same release, to use as it is")

include(cmake/Settings.cmake)
include(cmake/TilewrightPrebuild.cmake)

if(TILEWRIGHT_COMPILER_LIBRARY)
  set(TILEWRIGHT_BUILD_COMPILER OFF)
  configure_file(${TILEWRIGHT_COMPILER_LIBRARY} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtilewright_compiler.so COPYONLY)
endif()

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_library(tilewright_fmt STATIC cmake/fmt_definitions.cpp)
target_include_directories(tilewright_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(tilewright_fmt PROPERTIES CXX_VISIBILITY_PRESET hidden)

# The library that programs link. Each folder adds its sources and its public headers.
add_library(tilewright SHARED)
add_library(Tilewright::tilewright ALIAS tilewright)
# The public headers' inline code shares layouts with the library, and a minor release may change those.
set_target_properties(tilewright PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_compile_features(tilewright PUBLIC cxx_std_20)
# A warm call passes through dozens of its functions, which then call one another directly.
target_link_options(tilewright PRIVATE LINKER:-Bsymbolic-functions)
target_include_directories(tilewright PRIVATE ${PROJECT_SOURCE_DIR})
target_precompile_headers(tilewright PRIVATE <fmt/format.h> ${TILEWRIGHT_COMMON_HEADERS})
target_link_libraries(tilewright PRIVATE tilewright_fmt nlohmann_json::nlohmann_json Threads::Threads
                                         ${CMAKE_DL_LIBS})

foreach(folder IN ITEMS compiler runtime dsl kernels tuner tools)
  add_subdirectory(${folder})
endforeach()
add_executable(Tilewright::cli ALIAS tilewright-cli)

if(TILEWRIGHT_INSTALL)
  include(cmake/Package.cmake)
endif()

if(TILEWRIGHT_BUILD_TESTS)
  enable_testing()
  foreach(folder IN ITEMS examples bench tests)
    add_subdirectory(${folder})
  endforeach()
  if(TILEWRIGHT_INSTALL)
    foreach(route IN ITEMS archive wheel)
      add_test(NAME "the ${route} works outside the checkout"
               COMMAND ${PROJECT_SOURCE_DIR}/tools/test-package ${PROJECT_BINARY_DIR} ${route})
    endforeach()
  endif()
endif()

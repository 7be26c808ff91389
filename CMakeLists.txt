cmake_minimum_required(VERSION 3.25)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_BUILD_TESTS "Build the tests, examples and benchmark support" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_BUILD_COMPILER "Build the compiler library, the only part that needs LLVM" ON)
option(TILEWRIGHT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Settings.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

add_library(tilewright_fmt STATIC cmake/fmt_definitions.cpp)
target_include_directories(tilewright_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(tilewright_fmt PROPERTIES CXX_VISIBILITY_PRESET hidden)

# The library that programs link. Each folder adds its sources and its public headers.
add_library(tilewright SHARED)
add_library(Tilewright::tilewright ALIAS tilewright)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright PRIVATE tilewright_fmt nlohmann_json::nlohmann_json Threads::Threads
                                         ${CMAKE_DL_LIBS})

foreach(folder IN ITEMS compiler runtime dsl kernels tuner tools)
  add_subdirectory(${folder})
endforeach()

if(TILEWRIGHT_BUILD_TESTS)
  enable_testing()
  foreach(folder IN ITEMS examples bench tests)
    add_subdirectory(${folder})
  endforeach()
endif()

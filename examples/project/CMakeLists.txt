# A project of its own, which defines a kernel and ships it compiled. See docs/install.md.
cmake_minimum_required(VERSION 3.25)
project(Adder LANGUAGES CXX)

set(TILEWRIGHT_GIT_URL "" CACHE STRING "Build Tilewright from this repository instead of finding it installed")
if(TILEWRIGHT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(Tilewright GIT_REPOSITORY ${TILEWRIGHT_GIT_URL} GIT_TAG HEAD)
  FetchContent_MakeAvailable(Tilewright)
else()
  find_package(Tilewright 0.1 REQUIRED)
endif()

add_executable(adder adder.cpp)
target_link_libraries(adder PRIVATE Tilewright::tilewright)

# Runs `adder cpu` to see which kernels it uses, and compiles those into adder.kernels.
tilewright_prebuild(adder TARGETS cpu sm_90a gfx942 RECORD cpu)
# A kernel of the library is prebuilt by its shape.
tilewright_prebuild(adder DEVICES H200 FLAGS matmul --N 256 --K 256 --b-layout column --max-M 8)

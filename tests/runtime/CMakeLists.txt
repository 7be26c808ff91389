# What the compiler would emit for the CPU, written by hand, so that the runtime is tested on its own.
add_library(tilewright_test_kernel MODULE stand_in_kernel.cpp)
target_include_directories(tilewright_test_kernel PRIVATE ${PROJECT_SOURCE_DIR})
add_dependencies(tilewright-tests tilewright_test_kernel)
target_sources(tilewright-tests PRIVATE stand_in_compiler.cpp stand_in_driver.cpp)

find_path(CUDA_HEADER_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_HEADER_DIR)
  set_source_files_properties(cuda_api_test.cpp TARGET_DIRECTORY tilewright-tests
                              PROPERTIES COMPILE_OPTIONS "-isystem;${CUDA_HEADER_DIR}")
endif()

add_executable(tilewright-test-server server.cpp)
target_link_libraries(tilewright-test-server PRIVATE tilewright)
target_compile_options(tilewright-test-server PRIVATE -O0)
add_dependencies(tilewright-tests tilewright-test-server)

add_library(tilewright_test_hip MODULE stand_in_hip.cpp)
target_include_directories(tilewright_test_hip PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(tilewright_test_hip PRIVATE -O0)
add_dependencies(tilewright-tests tilewright_test_hip)

find_path(HIP_HEADER_DIR hip/hip_runtime_api.h HINTS ENV ROCM_PATH /opt/rocm PATH_SUFFIXES include)
if(HIP_HEADER_DIR AND NOT HIP_HEADER_DIR IN_LIST CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES)
  set_source_files_properties(hip_api_test.cpp TARGET_DIRECTORY tilewright-tests
                              PROPERTIES COMPILE_OPTIONS "-isystem;${HIP_HEADER_DIR}")
endif()

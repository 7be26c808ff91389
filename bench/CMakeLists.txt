# Loaded with ctypes by the Python benchmarks.
add_library(tilewright_bench MODULE shim.cpp)
target_compile_definitions(tilewright_bench PRIVATE TILEWRIGHT_BENCH_VERSION="${PROJECT_VERSION}")
target_include_directories(tilewright_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright_bench PRIVATE tilewright)

add_executable(tilewright-host-costs host_costs.cpp)
target_include_directories(tilewright-host-costs PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright-host-costs PRIVATE tilewright tilewright_fmt ${CMAKE_DL_LIBS})
target_compile_definitions(tilewright-host-costs PRIVATE TILEWRIGHT_LIBRARY_NAME="$<TARGET_FILE_NAME:tilewright>")

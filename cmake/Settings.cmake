set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# The build folder has the shape of an installation (bin, lib, include, share), and can be moved as a whole.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/tilewright)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/tilewright/configs SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/tuner/python ${PROJECT_BINARY_DIR}/share/tilewright/python SYMBOLIC)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tilewright/detail)
foreach(folder IN ITEMS dsl kernels runtime tuner)
  set(folder ${PROJECT_SOURCE_DIR}/${folder}/include)
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.h)
  foreach(header IN LISTS headers)
    file(CREATE_LINK ${folder}/${header} ${PROJECT_BINARY_DIR}/include/${header} SYMBOLIC)
  endforeach()
endforeach()

# Parsing these takes half the time of compiling or linting most files.
set(TILEWRIGHT_COMMON_HEADERS <algorithm> <chrono> <cmath> <filesystem> <functional> <map> <mutex> <numeric> <set>
    <shared_mutex> <span> <thread>)

add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(TILEWRIGHT_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()
# The cost models must round as on x86-64, or a cache that was prebuilt there would lack the configs chosen here.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  add_compile_options(-ffp-contract=off)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  add_link_options(-fuse-ld=lld)
  # Lets ccache serve files that use precompiled headers.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
endif()

cmake_minimum_required(VERSION 3.25)
project(Tilewright VERSION 0.1.0 LANGUAGES C CXX)

option(TILEWRIGHT_BUILD_TESTS "Build the tests, examples and benchmark support" ${PROJECT_IS_TOP_LEVEL})
option(TILEWRIGHT_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Settings.cmake)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)

# The library that programs link. Each folder adds its sources and its public headers.
add_library(tilewright SHARED)
add_library(Tilewright::tilewright ALIAS tilewright)
target_compile_features(tilewright PUBLIC cxx_std_20)
target_include_directories(tilewright PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright PRIVATE fmt::fmt-header-only nlohmann_json::nlohmann_json Threads::Threads
                                         ${CMAKE_DL_LIBS})

foreach(folder IN ITEMS compiler runtime dsl kernels tuner tools)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(TILEWRIGHT_BUILD_TESTS)
  enable_testing()
  foreach(folder IN ITEMS examples bench tests)
    if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
      add_subdirectory(${folder})
    endif()
  endforeach()
endif()

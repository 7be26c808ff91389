target_include_directories(tilewright PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewright PRIVATE ${sources})
set_source_files_properties(operation/loader.cpp TARGET_DIRECTORY tilewright
                            PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(operation/build.cpp TARGET_DIRECTORY tilewright
                            PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_LIBRARY_NAME="$<TARGET_SONAME_FILE_NAME:tilewright>")

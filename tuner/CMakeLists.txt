file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewright PRIVATE ${sources})
target_include_directories(tilewright PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_source_files_properties(search/save.cpp TARGET_DIRECTORY tilewright
                            PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")

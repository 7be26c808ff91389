file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewright PRIVATE ${sources})
target_include_directories(tilewright PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
set_source_files_properties(search/save.cpp workers/cluster.cpp TARGET_DIRECTORY tilewright
                            PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html)
file(READ report/page.html page)
file(CONFIGURE OUTPUT report_page.h CONTENT [[constexpr std::string_view report_page = R"html(@page@)html";]] @ONLY)
set_source_files_properties(report/report.cpp TARGET_DIRECTORY tilewright
                            PROPERTIES COMPILE_OPTIONS "-isystem;${CMAKE_CURRENT_BINARY_DIR}")

find_package(CLI11 2.1 REQUIRED)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(tilewright-cli ${cli_sources})
set_target_properties(tilewright-cli PROPERTIES OUTPUT_NAME tilewright)
target_include_directories(tilewright-cli PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright-cli PRIVATE tilewright CLI11::CLI11 tilewright_fmt
                                             nlohmann_json::nlohmann_json)
target_precompile_headers(tilewright-cli PRIVATE <CLI/CLI.hpp> <fmt/format.h> <nlohmann/json.hpp>
                          ${TILEWRIGHT_COMMON_HEADERS})
# Nothing here is hot, and optimising the argument parser takes most of a minute.
target_compile_options(tilewright-cli PRIVATE -O0)
set_source_files_properties(cli/doctor.cpp cli/main.cpp
                            PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")

if(TARGET tilewright_compiler)
  add_dependencies(tilewright-cli tilewright_compiler)
  add_executable(tilewright-opt tilewright_opt.cpp)
  target_include_directories(tilewright-opt PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(tilewright-opt PRIVATE tilewright_compiler)
endif()

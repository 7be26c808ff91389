# Installation, the CMake package and the archive. The layout is fixed (bin, lib, include, share), because each
# part finds the others by relative paths, and so the whole can be moved.
include(CMakePackageConfigHelpers)

set_target_properties(tilewright-cli PROPERTIES EXPORT_NAME cli INSTALL_RPATH "$ORIGIN/../lib")
install(TARGETS tilewright EXPORT Tilewright
  LIBRARY DESTINATION lib COMPONENT runtime NAMELINK_COMPONENT development
  INCLUDES DESTINATION include)
install(TARGETS tilewright-cli EXPORT Tilewright RUNTIME DESTINATION bin COMPONENT compiler)
install(DIRECTORY configs DESTINATION share/tilewright COMPONENT runtime FILES_MATCHING PATTERN "*.json")
install(DIRECTORY tuner/python DESTINATION share/tilewright COMPONENT compiler FILES_MATCHING PATTERN "*.py"
  PATTERN __pycache__ EXCLUDE)
if(TILEWRIGHT_BUILD_COMPILER)
  install(TARGETS tilewright_compiler LIBRARY DESTINATION lib COMPONENT compiler)
else()
  install(FILES ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/libtilewright_compiler.so DESTINATION lib COMPONENT compiler OPTIONAL)
endif()

file(GLOB header_folders ${PROJECT_SOURCE_DIR}/*/include/tilewright)
list(FILTER header_folders INCLUDE REGEX "/(dsl|kernels|runtime|tuner)/include/tilewright$")
install(DIRECTORY ${header_folders} DESTINATION include COMPONENT development)

set(package_folder lib/cmake/Tilewright)
write_basic_package_version_file(TilewrightConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT Tilewright NAMESPACE Tilewright:: FILE TilewrightTargets.cmake DESTINATION ${package_folder}
  COMPONENT development)
install(FILES cmake/TilewrightConfig.cmake cmake/TilewrightPrebuild.cmake cmake/RunPrebuild.cmake
  ${PROJECT_BINARY_DIR}/TilewrightConfigVersion.cmake DESTINATION ${package_folder} COMPONENT development)

install(FILES LICENSE DESTINATION share/doc/tilewright COMPONENT runtime)
# The notices of what is compiled in, where the system has them.
if(TILEWRIGHT_TOOLCHAIN)
  install(DIRECTORY ${TILEWRIGHT_TOOLCHAIN}/notices/ DESTINATION share/doc/tilewright/third-party COMPONENT runtime)
else()
  foreach(package IN ITEMS llvm-22-dev libfmt-dev nlohmann-json3-dev libxxhash-dev libcli11-dev)
    if(EXISTS /usr/share/doc/${package}/copyright)
      file(REAL_PATH /usr/share/doc/${package}/copyright notice)
      install(FILES ${notice} DESTINATION share/doc/tilewright/third-party RENAME ${package}.txt COMPONENT runtime)
    endif()
  endforeach()
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_PACKAGE_FILE_NAME tilewright-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
  set(CPACK_SOURCE_GENERATOR "")
  set(CPACK_STRIP_FILES ON)
  include(CPack)
endif()

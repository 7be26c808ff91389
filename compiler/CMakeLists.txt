find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)

file(GLOB_RECURSE identity_inputs CONFIGURE_DEPENDS *.cpp *.h *.td)
add_custom_command(
  OUTPUT identity.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DLLVM_VERSION=${LLVM_PACKAGE_VERSION}
          -DOUTPUT=identity.cpp -P ${PROJECT_SOURCE_DIR}/cmake/CompilerIdentity.cmake
  DEPENDS ${identity_inputs} ${PROJECT_SOURCE_DIR}/cmake/CompilerIdentity.cmake)
add_library(tilewright_identity OBJECT identity.cpp)
target_include_directories(tilewright_identity PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(tilewright_identity PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(tilewright PRIVATE tilewright_identity)

if(NOT TARGET tilewright-opt)
  return()
endif()

find_program(FILECHECK NAMES FileCheck-22 FileCheck PATH_SUFFIXES libexec/llvm REQUIRED)
add_dependencies(tilewright-tests tilewright-opt)

file(GLOB_RECURSE cases RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.mlir)
foreach(case IN LISTS cases)
  add_test(NAME compiler/${case} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
           COMMAND bash run-case $<TARGET_FILE:tilewright-opt> ${FILECHECK} ${case})
  set_tests_properties(compiler/${case} PROPERTIES TIMEOUT 120)
endforeach()

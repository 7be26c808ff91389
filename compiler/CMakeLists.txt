set(llvm_version 22.1)

file(GLOB_RECURSE identity_inputs CONFIGURE_DEPENDS *.cpp *.h *.td)
add_custom_command(
  OUTPUT identity.cpp
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DLLVM_VERSION=${llvm_version}
          -DOUTPUT=identity.cpp -P ${PROJECT_SOURCE_DIR}/cmake/CompilerIdentity.cmake
  DEPENDS ${identity_inputs} ${PROJECT_SOURCE_DIR}/cmake/CompilerIdentity.cmake)
add_library(tilewright_identity OBJECT identity.cpp)
target_include_directories(tilewright_identity PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(tilewright_identity PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_libraries(tilewright PRIVATE tilewright_identity)

if(NOT TILEWRIGHT_BUILD_COMPILER)
  return()
endif()
include(${PROJECT_SOURCE_DIR}/cmake/StaticLlvm.cmake)

# Generates DIALECT.KIND.{decls,defs}.inc from a definition.
function(generate_dialect definition dialect)
  foreach(kind IN ITEMS dialect op typedef attrdef enum)
    set(filter "")
    if(kind MATCHES "def$")
      set(filter --${kind}s-dialect=${dialect})
    elseif(kind MATCHES "^dialect$")
      set(filter --dialect=${dialect})
    endif()
    foreach(part IN ITEMS decls defs)
      set(output ${CMAKE_CURRENT_BINARY_DIR}/generated/${dialect}.${kind}.${part}.inc)
      add_custom_command(
        OUTPUT ${output}
        COMMAND ${TILEWRIGHT_MLIR_TBLGEN} --gen-${kind}-${part} ${filter} --write-if-changed
                -I ${LLVM_INCLUDE_DIR} -I ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${definition} -o ${output}
        DEPENDS ${definition} tile/types.td)
      target_sources(tilewright_compiler PRIVATE ${output})
    endforeach()
  endforeach()
endfunction()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tilewright_compiler SHARED ${sources})
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/generated)
generate_dialect(tile/ops.td tile)
generate_dialect(gpu/ir/ops.td tile_gpu)
target_include_directories(tilewright_compiler PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(tilewright_compiler SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_precompile_headers(tilewright_compiler PRIVATE $<$<COMPILE_LANGUAGE:CXX>:${CMAKE_CURRENT_SOURCE_DIR}/mlir.h>)
# LLVM is built without exceptions. Nearly all of a compile is spent in its code, so ours builds at -O1.
target_compile_options(tilewright_compiler PRIVATE -fno-exceptions $<$<CONFIG:Release>:-O1>)
set_target_properties(tilewright_compiler PROPERTIES
  C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(tilewright_compiler PRIVATE tilewright_identity tilewright_llvm)
target_link_options(tilewright_compiler PRIVATE
  LINKER:--gc-sections,--no-undefined,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

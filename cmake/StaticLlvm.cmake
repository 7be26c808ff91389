# The interface target `tilewright_llvm`: MLIR, LLVM and LLD from their static archives. Their own CMake
# targets point at the shared libLLVM, which could clash with another copy in the host's process.
find_package(LLVM ${llvm_version} REQUIRED CONFIG HINTS /usr/lib/llvm-22)
find_package(ZLIB REQUIRED)
find_library(TILEWRIGHT_ZSTD_LIBRARY zstd REQUIRED)
find_program(TILEWRIGHT_MLIR_TBLGEN mlir-tblgen HINTS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

set(used_targets X86 AArch64 NVPTX AMDGPU)
file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a ${LLVM_LIBRARY_DIR}/libPolly*.a)
list(FILTER archives EXCLUDE REGEX "libMLIR(Test|.*Test|CAPI|.*Runtime|.*Utils_static)")

# LLD initialises every target that LLVM was built with. Empty initialisers keep the others out of the library.
set(initialisers "")
foreach(target IN LISTS LLVM_TARGETS_TO_BUILD)
  if(NOT target IN_LIST used_targets)
    foreach(part IN ITEMS Target TargetInfo TargetMC AsmPrinter AsmParser)
      string(APPEND initialisers "void LLVMInitialize${target}${part}(void) {}\n")
    endforeach()
  endif()
endforeach()
file(CONFIGURE OUTPUT unused_targets.c CONTENT "${initialisers}")

add_library(tilewright_llvm INTERFACE)
target_sources(tilewright_llvm INTERFACE ${CMAKE_CURRENT_BINARY_DIR}/unused_targets.c)
target_include_directories(tilewright_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(tilewright_llvm INTERFACE
  -Wl,--start-group ${LLVM_LIBRARY_DIR}/liblldELF.a ${LLVM_LIBRARY_DIR}/liblldCommon.a ${archives} -Wl,--end-group
  ZLIB::ZLIB ${TILEWRIGHT_ZSTD_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

# The wheel: an installation of Tilewright inside the Python package, and the module that calls it.
cmake_minimum_required(VERSION 3.25)
project(TilewrightPython LANGUAGES C CXX)

set(TILEWRIGHT_INSTALLATION "" CACHE PATH "An installation of this same release, to package instead of building one")
if(TILEWRIGHT_INSTALLATION)
  find_package(Tilewright ${SKBUILD_PROJECT_VERSION} EXACT REQUIRED PATHS ${TILEWRIGHT_INSTALLATION} NO_DEFAULT_PATH)
  foreach(part IN ITEMS bin/tilewright include/tilewright lib/cmake/Tilewright lib/libtilewright_compiler.so
                        share/tilewright share/doc/tilewright)
    cmake_path(GET part PARENT_PATH folder)
    if(IS_DIRECTORY ${TILEWRIGHT_INSTALLATION}/${part})
      install(DIRECTORY ${TILEWRIGHT_INSTALLATION}/${part} DESTINATION ${folder})
    else()
      install(PROGRAMS ${TILEWRIGHT_INSTALLATION}/${part} DESTINATION ${folder})
    endif()
  endforeach()
  install(IMPORTED_RUNTIME_ARTIFACTS Tilewright::tilewright LIBRARY DESTINATION lib)
else()
  set(TILEWRIGHT_INSTALL ON)
  add_subdirectory(.. tilewright)
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
Python_add_library(_native MODULE ${sources})
target_compile_definitions(_native PRIVATE Py_LIMITED_API=0x030B0000)
set_target_properties(_native PROPERTIES SUFFIX .abi3.so CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(_native PRIVATE Tilewright::tilewright)
target_compile_options(_native PRIVATE -Wall -Wextra -Wno-missing-field-initializers)
set_target_properties(_native PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
# With a RUNPATH instead, the interpreter's own RPATH would be ignored. A conda environment would then get the system's
# older libstdc++, and a later `import torch` would fail.
target_link_options(_native PRIVATE LINKER:--disable-new-dtags)
install(TARGETS _native LIBRARY DESTINATION .)

add_custom_command(TARGET _native POST_BUILD
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_stub.py $<TARGET_FILE_DIR:_native>)
install(FILES $<TARGET_FILE_DIR:_native>/_library.pyi DESTINATION .)

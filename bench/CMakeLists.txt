# run.py builds them from their sources. Here they only get compile commands, for the linter.
add_library(bench-lessons MODULE EXCLUDE_FROM_ALL lessons.cpp ports/dots.cpp ports/rows.cpp)
target_link_libraries(bench-lessons PRIVATE Tilewright::tilewright)

foreach(program host_costs targets)
  string(REPLACE _ - name tilewright-${program})
  add_executable(${name} ${program}.cpp)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE tilewright tilewright_fmt ${CMAKE_DL_LIBS})
endforeach()
target_compile_definitions(tilewright-host-costs PRIVATE TILEWRIGHT_LIBRARY_NAME="$<TARGET_FILE_NAME:tilewright>")

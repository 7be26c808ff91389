# Fills PROGRAM.kernels, where the program looks for compiled kernels, whenever it is linked. It needs no GPU.
#
#   tilewright_prebuild(<program> [TARGETS <target>...] [DEVICES <name>...]
#                       [RECORD [<argument>...]] [MANIFESTS <file>...] [FLAGS <flag>...])
#
# RECORD runs the program and takes the kernels that it uses. FLAGS go to `tilewright prebuild`. Calls add up.
function(tilewright_prebuild program)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "" "TARGETS;DEVICES;RECORD;MANIFESTS;FLAGS")
  if(DEFINED given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tilewright_prebuild: unknown arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  set(records OFF)
  if(DEFINED given_RECORD OR "RECORD" IN_LIST given_KEYWORDS_MISSING_VALUES)
    set(records ON)
  elseif(NOT DEFINED given_MANIFESTS AND NOT DEFINED given_FLAGS)
    message(FATAL_ERROR "tilewright_prebuild: say what to prebuild for ${program}: RECORD, MANIFESTS or FLAGS")
  endif()

  set(flags ${given_FLAGS})
  foreach(target IN LISTS given_TARGETS)
    list(APPEND flags --target ${target})
  endforeach()
  foreach(device IN LISTS given_DEVICES)
    list(APPEND flags --device-name ${device})
  endforeach()
  foreach(manifest IN LISTS given_MANIFESTS)
    cmake_path(ABSOLUTE_PATH manifest)
    list(APPEND flags --manifest ${manifest})
    set_property(TARGET ${program} APPEND PROPERTY LINK_DEPENDS ${manifest})
  endforeach()

  # The first call empties the folder, so that kernels that have since changed are not shipped.
  get_target_property(is_filled ${program} TILEWRIGHT_PREBUILDS)
  if(NOT is_filled)
    set_property(TARGET ${program} PROPERTY TILEWRIGHT_PREBUILDS ON)
    add_custom_command(TARGET ${program} POST_BUILD
      COMMAND ${CMAKE_COMMAND} -E rm -rf $<TARGET_FILE:${program}>.kernels VERBATIM)
  endif()
  if(TARGET tilewright-cli)
    add_dependencies(${program} tilewright-cli)
  endif()
  add_custom_command(TARGET ${program} POST_BUILD
    COMMAND ${CMAKE_COMMAND} -DCLI=$<TARGET_FILE:Tilewright::cli> -DPROGRAM=$<TARGET_FILE:${program}>
            -DWORK=${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${program}.prebuild -DRECORDS=${records}
            "-DARGUMENTS=${given_RECORD}" "-DFLAGS=${flags}" -P ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/RunPrebuild.cmake
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    VERBATIM)
endfunction()

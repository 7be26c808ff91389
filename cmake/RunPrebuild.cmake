# Script mode, for tilewright_prebuild(). Compiles into WORK, which outlasts a relink, and copies from there.
file(MAKE_DIRECTORY "${WORK}")
set(ENV{TILEWRIGHT_CACHE_DIR} "${WORK}")
if(RECORDS)
  set(manifest "${WORK}/recorded.jsonl")
  file(REMOVE "${manifest}")
  execute_process(
    COMMAND "${CMAKE_COMMAND}" -E env "TILEWRIGHT_RECORD=${manifest}" TILEWRIGHT_ON_MISS=compile "${PROGRAM}" ${ARGUMENTS}
    COMMAND_ERROR_IS_FATAL ANY)
  if(NOT EXISTS "${manifest}")
    message(FATAL_ERROR "${PROGRAM} used no kernel. After RECORD, give it arguments with which it does.")
  endif()
  list(APPEND FLAGS --manifest "${manifest}")
endif()

execute_process(COMMAND "${CLI}" prebuild ${FLAGS} --json OUTPUT_VARIABLE result COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "\"key\": \"[0-9a-f]+\"" entries "${result}")
foreach(entry IN LISTS entries)
  string(REGEX REPLACE ".*\"([0-9a-f]+)\"$" "\\1" key "${entry}")
  file(COPY "${WORK}/${key}.kernel" DESTINATION "${PROGRAM}.kernels" NO_SOURCE_PERMISSIONS)
endforeach()

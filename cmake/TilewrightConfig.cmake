# find_package(Tilewright) gives Tilewright::tilewright, Tilewright::cli and tilewright_prebuild().
include("${CMAKE_CURRENT_LIST_DIR}/TilewrightTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/TilewrightPrebuild.cmake")

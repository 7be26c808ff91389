target_include_directories(tilewright PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewright PRIVATE ${sources})

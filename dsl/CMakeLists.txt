target_include_directories(tilewright PUBLIC include)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewright PRIVATE ${sources})

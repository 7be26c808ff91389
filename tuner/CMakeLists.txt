file(GLOB sources CONFIGURE_DEPENDS *.cpp)
target_sources(tilewright PRIVATE ${sources})
set_source_files_properties(save.cpp TARGET_DIRECTORY tilewright
                            PROPERTIES COMPILE_DEFINITIONS TILEWRIGHT_VERSION="${PROJECT_VERSION}")

# A tuner's worker whose candidates crash, hang and lie.
add_executable(tilewright-rigged-worker rigged_worker.cpp)
target_include_directories(tilewright-rigged-worker PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(tilewright-rigged-worker PRIVATE tilewright)
add_dependencies(tilewright-tests tilewright-rigged-worker)

add_executable(bias-gelu bias_gelu.cpp)
target_link_libraries(bias-gelu PRIVATE Tilewright::tilewright)
add_test(NAME "the bias and GELU example is right" COMMAND bias-gelu 100 300 384)
set_tests_properties("the bias and GELU example is right" PROPERTIES
  ENVIRONMENT TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

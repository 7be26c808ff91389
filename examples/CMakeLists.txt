add_executable(bias-gelu bias_gelu.cpp)
target_link_libraries(bias-gelu PRIVATE Tilewright::tilewright)
add_test(NAME "the bias and GELU example is right" COMMAND bias-gelu 100 300 384)
set_tests_properties("the bias and GELU example is right" PROPERTIES
  ENVIRONMENT TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

# It is built as a project of its own. Here it only gets a compile command, for the linter.
add_executable(project-adder EXCLUDE_FROM_ALL project/adder.cpp)
target_link_libraries(project-adder PRIVATE Tilewright::tilewright)

add_executable(lora-server lora_server.cpp)
target_link_libraries(lora-server PRIVATE Tilewright::tilewright)
add_test(NAME "the LoRA server example is right" COMMAND lora-server)
set_tests_properties("the LoRA server example is right" PROPERTIES
  ENVIRONMENT TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

foreach(lesson IN ITEMS 01_vector_add 02_softmax 03_rms_norm 04_matmul 05_attention 06_tuning)
  string(REPLACE _ - program lesson-${lesson})
  add_executable(${program} ${lesson}.cpp)
  target_link_libraries(${program} PRIVATE Tilewright::tilewright Threads::Threads)
  # The kernels are compiled at run time, so more would only slow the build.
  target_compile_options(${program} PRIVATE -O1)
  add_test(NAME "${program} is right" COMMAND ${program})
  set_tests_properties("${program} is right" PROPERTIES
    ENVIRONMENT TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

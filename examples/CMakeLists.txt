# Further arguments are those of its test.
function(add_example program source test)
  add_executable(${program} ${source})
  target_link_libraries(${program} PRIVATE Tilewright::tilewright Threads::Threads)
  # The kernels are compiled at run time, so more would only slow the build.
  target_compile_options(${program} PRIVATE -O1)
  add_test(NAME "${test}" COMMAND ${program} ${ARGN})
  set_tests_properties("${test}" PROPERTIES ENVIRONMENT TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endfunction()

add_example(bias-gelu bias_gelu.cpp "the bias and GELU example is right" 100 300 384)
add_example(lora-server lora_server.cpp "the LoRA server example is right")

# It is built as a project of its own. Here it only gets a compile command, for the linter.
add_executable(project-adder EXCLUDE_FROM_ALL project/adder.cpp)
target_link_libraries(project-adder PRIVATE Tilewright::tilewright)

add_executable(moe-block moe_block.cpp)
target_link_libraries(moe-block PRIVATE Tilewright::tilewright)
target_compile_options(moe-block PRIVATE -O1)
if(TARGET tilewright_compiler)
  # The program's own kernel is recorded. The library's are chosen for each device, so they go by shape.
  set(devices TARGETS cpu DEVICES H100_80GB_HBM3)
  tilewright_prebuild(moe-block ${devices} RECORD cpu)
  foreach(shape IN ITEMS "matmul --N 256 --K 256 --out-dtype f16 --b-layout column" "lora_shrink --K 256"
                         "lora_expand --K 256" "router_gemm --N 8 --K 256" "fused_moe --E 8 --N 128 --H 256 --index-dtype i32")
    separate_arguments(shape)
    tilewright_prebuild(moe-block ${devices} FLAGS ${shape} --dtype f16 --max-M 8)
  endforeach()
  add_test(NAME "the MoE block example is right, with no compile" COMMAND moe-block cpu)
  set_tests_properties("the MoE block example is right, with no compile" PROPERTIES
    ENVIRONMENT "TILEWRIGHT_ON_MISS=fail;TILEWRIGHT_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/no-cache")
endif()

foreach(lesson IN ITEMS 01_vector_add 02_softmax 03_rms_norm 04_matmul 05_attention 06_tuning)
  string(REPLACE _ - program lesson-${lesson})
  add_example(${program} ${lesson}.cpp "${program} is right")
endforeach()

# The command builds it from its source too. As a library it needs no compiler.
add_library(lesson-07-swiglu MODULE 07_swiglu.cpp)
target_link_libraries(lesson-07-swiglu PRIVATE Tilewright::tilewright)
target_compile_options(lesson-07-swiglu PRIVATE -O1)

// PASSES: --gpu-classify-accesses --gpu-stage-operands --gpu-build-rings --gpu-assign-layouts --gpu-stage-stores --gpu-allocate-shared-memory

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @buffers_follow_each_other
// CHECK-SAME: tile_gpu.shared_bytes = {{[0-9]+}}
// CHECK-DAG: tile_gpu.alloc {offset = 0 : i32, slots = 2
// CHECK-DAG: tile_gpu.alloc {offset = 16384 : i32, slots = 2
func.func @buffers_follow_each_other(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) attributes {tile.num_stages = 2 : i32} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

// -----

module attributes {tile.target = "sm_90a"} {
// expected-error @+1 {{B of shared memory; sm_90a has 232,448 B. Use 14 stages or a smaller tile}}
func.func @too_deep(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) attributes {tile.num_stages = 16 : i32} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  // expected-remark @+1 {{no shared memory is left}}
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

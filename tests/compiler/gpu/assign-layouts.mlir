// PASSES: --gpu-classify-accesses --gpu-stage-operands --gpu-build-rings --gpu-assign-layouts

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @copy_needs_no_exchange
// CHECK: tile.load {{.*}}layout<registers [(4, 1, 1)] lanes [(32, 1, 4)] warps [(4, 0, 1)]>
// CHECK-NEXT: tile.store
func.func @copy_needs_no_exchange(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %y_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %y = tile.view %y_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<4x128xf32>
  tile.store %t, %y[%zero, %zero] : tensor<4x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @scattered_values_go_to_their_places
// CHECK-NOT: tile_gpu.{{read|write}}
// CHECK: tile.store
func.func @scattered_values_go_to_their_places(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %y_base: !tile.ptr, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  %y = tile.view %y_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  %places = tile.load %x[%zero] : !tile.view<1, i32> [i32] -> tensor<1024xi32>
  %values = tile.splat %n : i32 -> tensor<1024xi32>
  tile.store %values, %y[%places] : tensor<1024xi32>, !tile.view<1, i32> [tensor<1024xi32>]
  return
}

// CHECK-LABEL: @accumulator_keeps_its_layout
// CHECK: scf.for {{.*}} -> (tensor<64x64xf32, #tile_gpu.layout<{{.*}} lanes [(4, 1, 2), (8, 0, 1)] warps [(4, 0, 16)]>>)
// CHECK-NOT: tile_gpu.{{read|write}}
// CHECK: tile.store
func.func @accumulator_keeps_its_layout(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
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
func.func @too_many_registers(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{this tile gives each thread 2,048 elements; the limit is 1,024}}
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<512x512xf32>
  tile.store %t, %x[%zero, %zero] : tensor<512x512xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

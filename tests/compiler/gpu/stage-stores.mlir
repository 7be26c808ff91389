// PASSES: --gpu-classify-accesses --gpu-stage-operands --gpu-build-rings --gpu-assign-layouts --gpu-stage-stores

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @product_is_staged
// CHECK: %[[BUFFER:.*]] = tile_gpu.alloc {warp_private}
// CHECK: tile_gpu.drain %[[BUFFER]]
// CHECK-NEXT: tile_gpu.write %{{.*}}, %[[BUFFER]]
// CHECK-NEXT: tile_gpu.copy_out %[[BUFFER]]
// CHECK-NEXT: tile_gpu.drain %[[BUFFER]]
func.func @product_is_staged(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %narrow = tile.cast %sum : tensor<64x64xf32> -> tensor<64x64xf16>
  tile.store %narrow, %out[%zero, %zero] : tensor<64x64xf16>, !tile.view<2, f16> [i32, i32]
  return
}

// CHECK-LABEL: @coalesced_store_is_direct
// CHECK-NOT: tile_gpu.alloc
// CHECK: tile.store
func.func @coalesced_store_is_direct(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %y_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %y = tile.view %y_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<64x128xf32>
  tile.store %t, %y[%zero, %zero] : tensor<64x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @no_room
// CHECK: tile.store
func.func @no_room(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) attributes {tile.num_stages = 14 : i32} {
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
  // expected-remark @+1 {{this store goes straight from registers, poorly coalesced: no shared memory is left}}
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

// PASSES: --gpu-form-clusters

module attributes {tile.target = "sm_90a"} {
// Every part starts from zero, and the first value is added once.
// CHECK-LABEL: @split
// CHECK-SAME: tile_gpu.cluster = 4
// CHECK: %[[FIRST:.*]] = tile.load
// CHECK: tile_gpu.block_rank
// CHECK: %[[ZEROS:.*]] = tile.splat
// CHECK: %[[PART:.*]] = scf.for {{.*}} iter_args(%{{.*}} = %[[ZEROS]])
// CHECK: %[[SUM:.*]] = tile_gpu.sum_parts %[[PART]]
// CHECK: %[[TOTAL:.*]] = arith.addf %[[FIRST]], %[[SUM]]
// CHECK: tile.store %[[TOTAL]]
func.func @split(%x_base: !tile.ptr, %out_base: !tile.ptr, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, f32>
  %out = tile.view %out_base[%n] [%one] : [i32] [i32] -> !tile.view<1, f32>
  %first = tile.load %x[%zero] : !tile.view<1, f32> [i32] -> tensor<8xf32>
  %sum = scf.for %k = %zero to %n step %one iter_args(%acc = %first) -> tensor<8xf32> : i32 {
    %term = tile.load %x[%k] : !tile.view<1, f32> [i32] -> tensor<8xf32>
    %next = arith.addf %acc, %term : tensor<8xf32>
    scf.yield %next : tensor<8xf32>
  } {tile.split = 4 : i32}
  tile.store %sum, %out[%zero] : tensor<8xf32>, !tile.view<1, f32> [i32]
  return
}

// CHECK-LABEL: @only_one_loop_is_shared
// CHECK-SAME: tile_gpu.cluster = 2
// CHECK: %[[RANK:.*]] = tile_gpu.block_rank
// CHECK-NEXT: tile.store %[[RANK]]
// CHECK-NEXT: scf.for
func.func @only_one_loop_is_shared(%out_base: !tile.ptr, %n: i32) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %out = tile.view %out_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  scf.for %i = %zero to %two step %one : i32 {
    tile.store %i, %out[%i] : i32, !tile.view<1, i32> [i32]
  } {tile.independent, tile.side_by_side}
  // expected-remark @below {{another loop is shared among them}}
  scf.for %i = %zero to %n step %one : i32 {
  } {tile.split = 2 : i32}
  return
}
}

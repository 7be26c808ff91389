// PASSES: --gpu-classify-accesses --gpu-stage-operands --gpu-prefetch

module attributes {tile.target = "gfx942"} {
// Two steps are in flight. The older goes to the buffer, and its successor is fetched before the dot.
// CHECK-LABEL: @three_stages
// CHECK: %[[FIRST:.*]] = tile.load
// CHECK: %[[SECOND:.*]] = tile.load
// CHECK: scf.for {{.*}} iter_args({{.*}}, %[[OLDER:.*]] = %[[FIRST]], %[[NEWER:.*]] = %[[SECOND]])
// CHECK: %[[LIVE:.*]] = arith.cmpi ugt
// CHECK: tile_gpu.write %[[OLDER]]
// CHECK: arith.select %[[LIVE]]
// CHECK: %[[NEXT:.*]] = tile.load
// CHECK: tile_gpu.mma
// CHECK: scf.yield {{.*}}, %[[NEWER]], %[[NEXT]]
// CHECK-NEXT: tile.unroll = 2
func.func @three_stages(%in: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr,
                        %n: i32 {tile.multiple_of = 16}) attributes {tile.num_stages = 3 : i32} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %in[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %square = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %square, %square, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @written_in_the_loop
// CHECK-NOT: tile.load
// CHECK: scf.for
// CHECK-NEXT: tile.load
func.func @written_in_the_loop(%base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<32x32xf32>
  scf.for %k = %zero to %n step %one : i32 {
    // expected-remark @below {{not pipelined: the kernel also writes that memory}}
    %square = tile.load %a[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<32x32xf32>
    %next = tile.dot %square, %square, %zeros : tensor<32x32xf32>, tensor<32x32xf32> -> tensor<32x32xf32>
    tile.store %next, %a[%zero, %zero] : tensor<32x32xf32>, !tile.view<2, f32> [i32, i32]
  }
  return
}

// CHECK-LABEL: @deeper_than_the_registers
// CHECK: tile.unroll = 2
func.func @deeper_than_the_registers(%in: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr,
                                     %n: i32 {tile.multiple_of = 16}) attributes {tile.num_stages = 8 : i32} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 128 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %in[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<128x128xf32>
  // expected-remark @below {{this loop has 3 stages, not 8: its ring lies in registers}}
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<128x128xf32> : i32 {
    %square = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<128x128xf16>
    %next = tile.dot %square, %square, %acc : tensor<128x128xf16>, tensor<128x128xf16> -> tensor<128x128xf32>
    scf.yield %next : tensor<128x128xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<128x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

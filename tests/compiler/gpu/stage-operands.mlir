// PASSES: --gpu-classify-accesses --gpu-stage-operands

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @transpose_renames_axes
// CHECK: tile_gpu.alloc : !tile_gpu.buffer<tensor<64x64xf16>, minor = 1, swizzle = 128>
// CHECK: tile_gpu.write
// CHECK-NOT: tile.transpose
// CHECK: tile_gpu.mma {{.*}}depth = 64 : i64, depth_axes = array<i32: 1, 1>
func.func @transpose_renames_axes(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %right = tile.transpose %left [0, 1] : tensor<64x64xf16> -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @short_depth_is_padded
// CHECK: %[[BUFFER:.*]] = tile_gpu.alloc : !tile_gpu.buffer<tensor<64x16xf16>
// CHECK: %[[ZEROS:.*]] = tile.splat
// CHECK-NEXT: tile_gpu.write %[[ZEROS]], %[[BUFFER]]
// CHECK-NEXT: tile_gpu.write %{{.*}}, %[[BUFFER]] : tensor<64x8xf16>
func.func @short_depth_is_padded(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x8xf16>
    %right = tile.transpose %left [0, 1] : tensor<64x8xf16> -> tensor<8x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x8xf16>, tensor<8x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @product_stays_in_registers
// CHECK: tile_gpu.mma
// CHECK: %[[NARROW:.*]] = tile.cast
// CHECK-NEXT: tile_gpu.mma %[[NARROW]], {{.*}}chained
func.func @product_stays_in_registers(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %a[%zero, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %first = tile.dot %t, %t, %zeros : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  %narrow = tile.cast %first : tensor<64x64xf32> -> tensor<64x64xf16>
  %second = tile.dot %narrow, %t, %zeros : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
  tile.store %second, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

func.func @exact_f32(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f32> [i32, i32] -> tensor<64x64xf32>
    %right = tile.transpose %left [0, 1] : tensor<64x64xf32> -> tensor<64x64xf32>
    // expected-remark @+1 {{this dot runs on ordinary cores}}
    %next = tile.dot %left, %right, %acc : tensor<64x64xf32>, tensor<64x64xf32> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

// PASSES: --gpu-classify-accesses --gpu-stage-operands --gpu-build-rings --gpu-assign-layouts --gpu-stage-stores --gpu-allocate-shared-memory --gpu-insert-barriers

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @none_in_a_pipelined_loop
// CHECK: scf.for
// CHECK-NOT: tile_gpu.barrier
// CHECK: tile_gpu.wait
// CHECK-NOT: tile_gpu.barrier
// CHECK: tile_gpu.release
// CHECK-NOT: tile_gpu.barrier
// CHECK: scf.yield
// CHECK: scf.for
// CHECK-NOT: tile_gpu.barrier
// CHECK: tile_gpu.commit
// CHECK-NOT: tile_gpu.barrier
// CHECK: return
func.func @none_in_a_pipelined_loop(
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

// What was written before a loop that only reads is waited for once.
// CHECK-LABEL: @written_before_a_loop
// CHECK: tile_gpu.write
// CHECK: tile_gpu.barrier
// CHECK-NEXT: scf.for
// CHECK-NOT: tile_gpu.barrier
// CHECK: scf.yield
func.func @written_before_a_loop(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %out_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %wide = tile.load %out[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<64x64xf32>
  %left = tile.cast %wide : tensor<64x64xf32> -> tensor<64x64xf16>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    %right = tile.load %a[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// One waits for the last trip's dot, and one for this trip's operands.
// CHECK-LABEL: @unpipelined_loop
// CHECK: scf.for
// CHECK: tile_gpu.barrier
// CHECK-NEXT: tile_gpu.write
// CHECK: tile_gpu.barrier
// CHECK-NEXT: tile_gpu.mma
func.func @unpipelined_loop(
    %a_base: !tile.ptr {tile.multiple_of = 2}, %b_base: !tile.ptr {tile.multiple_of = 2},
    %out_base: !tile.ptr {tile.multiple_of = 2}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    // expected-remark @+1 {{not pipelined}}
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    // expected-remark @+1 {{not pipelined}}
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @store_after_load
// CHECK: tile.load
// CHECK-NEXT: tile_gpu.barrier
// CHECK-NEXT: tile.store
func.func @store_after_load(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<4x128xf32>
  tile.store %t, %x[%zero, %zero] : tensor<4x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @separate_arguments
// CHECK: tile.load
// CHECK-NEXT: tile.store
func.func @separate_arguments(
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

// CHECK-LABEL: @arguments_that_may_overlap
// CHECK: tile.load
// CHECK-NEXT: tile_gpu.barrier
func.func @arguments_that_may_overlap(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %y_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) attributes {tile.may_overlap} {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %y = tile.view %y_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<4x128xf32>
  tile.store %t, %y[%zero, %zero] : tensor<4x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @between_trips
// CHECK: scf.for
// CHECK: tile_gpu.barrier
func.func @between_trips(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, f32>
  scf.for %i = %zero to %n step %step : i32 {
    %t = tile.splat %nothing : f32 -> tensor<64xf32>
    tile.store %t, %x[%i] : tensor<64xf32>, !tile.view<1, f32> [i32]
  }
  return
}

// CHECK-LABEL: @independent_trips
// CHECK-NOT: tile_gpu.barrier
// CHECK: return
func.func @independent_trips(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, f32>
  scf.for %i = %zero to %n step %step : i32 {
    %t = tile.splat %nothing : f32 -> tensor<64xf32>
    tile.store %t, %x[%i] : tensor<64xf32>, !tile.view<1, f32> [i32]
  } {tile.independent}
  return
}
}

// -----

module attributes {tile.target = "sm_80"} {
// CHECK-LABEL: @none_with_copying_warps
// CHECK: scf.for
// CHECK-NOT: tile_gpu.barrier
// CHECK: tile_gpu.wait
// CHECK-NOT: tile_gpu.barrier
// CHECK: tile_gpu.release
// CHECK-NOT: tile_gpu.barrier
// CHECK: scf.yield
// CHECK: scf.for
// CHECK-NOT: tile_gpu.barrier
// CHECK: tile_gpu.commit
// CHECK-NOT: tile_gpu.barrier
// CHECK: return
func.func @none_with_copying_warps(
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

// PASSES: --gpu-classify-accesses --gpu-stage-operands --gpu-build-rings

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @tma_producer
// CHECK: tile_gpu.ring {copying_warps = 0 : i32, slots = 4 : i32, tma}
// CHECK: tile_gpu.warp_specialise [4, 1]
// CHECK: scf.for
// CHECK: tile_gpu.wait
// CHECK: tile_gpu.mma
// CHECK-NEXT: tile_gpu.release
// CHECK: tile.store
// CHECK: scf.for
// CHECK-NEXT: tile_gpu.acquire
// CHECK-COUNT-2: tile_gpu.copy_in
// CHECK-NEXT: tile_gpu.commit {{.*}}tma_bytes = 16384
// CHECK-NOT: tile.store
func.func @tma_producer(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) attributes {tile.num_stages = 4 : i32} {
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

// CHECK-LABEL: @aligned_to_4_bytes
// CHECK: tile_gpu.ring {copying_warps = 2 : i32, slots = {{[0-9]+}} : i32}
// CHECK: tile_gpu.warp_specialise [4, 2]
func.func @aligned_to_4_bytes(
    %a_base: !tile.ptr {tile.multiple_of = 4}, %b_base: !tile.ptr {tile.multiple_of = 4},
    %out_base: !tile.ptr {tile.multiple_of = 4}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    // expected-remark @+1 {{this load is copied by threads}}
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    // expected-remark @+1 {{this load is copied by threads}}
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @misaligned
// CHECK-NOT: tile_gpu.ring
// CHECK: tile_gpu.warp_specialise [4]
func.func @misaligned(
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
    // expected-remark @+1 {{this load is not pipelined: its rows are not contiguous and aligned to 4 bytes}}
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    // expected-remark @+1 {{not pipelined}}
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @written_operand
// CHECK: tile_gpu.warp_specialise
// CHECK: tile.load
// CHECK: tile_gpu.mma
func.func @written_operand(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    // expected-remark @+1 {{this load is not pipelined: the kernel also writes that memory}}
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  %narrow = tile.cast %sum : tensor<64x64xf32> -> tensor<64x64xf16>
  tile.store %narrow, %a[%zero, %zero] : tensor<64x64xf16>, !tile.view<2, f16> [i32, i32]
  return
}

func.func @filled_operand(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %fill = arith.constant 1.0 : f16
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    // expected-remark @+1 {{this load is not pipelined: its fill is not zero}}
    %left = tile.load %a[%zero, %k] fill %fill : f16 : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @after_a_lock
// CHECK-NOT: tile_gpu.ring
// CHECK: tile.atomic
func.func @after_a_lock(
    %a_base: !tile.ptr {tile.multiple_of = 16}, %b_base: !tile.ptr {tile.multiple_of = 16},
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %nothing = arith.constant 0.0 : f32
  %a = tile.view %a_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %b = tile.view %b_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %flag = tile.splat %nothing : f32 -> tensor<1xf32>
  %old = tile.atomic <add> <acquire> %flag, %out[%zero, %zero] : tensor<1xf32>, !tile.view<2, f32> [i32, i32]
  %zeros = tile.splat %nothing : f32 -> tensor<64x64xf32>
  %sum = scf.for %k = %zero to %n step %step iter_args(%acc = %zeros) -> tensor<64x64xf32> : i32 {
    // expected-remark @+1 {{this load is not pipelined: an atomic orders the kernel's accesses}}
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    // expected-remark @+1 {{not pipelined}}
    %right = tile.load %b[%k, %zero] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %next = tile.dot %left, %right, %acc : tensor<64x64xf16>, tensor<64x64xf16> -> tensor<64x64xf32>
    scf.yield %next : tensor<64x64xf32>
  }
  tile.store %sum, %out[%zero, %zero] : tensor<64x64xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

// -----

module attributes {tile.target = "sm_80"} {
// CHECK-LABEL: @no_tma
// CHECK: tile_gpu.ring {copying_warps = 2 : i32, slots = {{[0-9]+}} : i32}
// CHECK: tile_gpu.warp_specialise [4, 2]
func.func @no_tma(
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
// An operand is left staged for a dot that has turned out to be unused. Its slots still go round.
// CHECK-LABEL: @unread_slots
// CHECK: tile_gpu.wait
// CHECK-NEXT: tile_gpu.release
func.func @unread_slots(%base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %a = tile.view %base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f16>
  scf.for %k = %zero to %n step %step : i32 {
    %left = tile.load %a[%zero, %k] : !tile.view<2, f16> [i32, i32] -> tensor<64x64xf16>
    %buffer = tile_gpu.alloc : !tile_gpu.buffer<tensor<64x64xf16>, minor = 1, swizzle = 128>
    tile_gpu.write %left, %buffer : tensor<64x64xf16>, !tile_gpu.buffer<tensor<64x64xf16>, minor = 1, swizzle = 128>
  }
  return
}
}

// PASSES: --tile-to-gpu --gpu-lower

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: llvm.func @hopper
// CHECK-DAG: wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
// CHECK-DAG: cp.async.bulk.tensor.2d
func.func @hopper(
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

module attributes {tile.target = "sm_80"} {
// CHECK-LABEL: llvm.func @ampere
// CHECK-DAG: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
// CHECK-DAG: ldmatrix
// CHECK-DAG: cp.async.cg{{.*}} : (i32, !llvm.ptr<1>, i1)
func.func @ampere(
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
// CHECK: tile.launch = {arguments = 3 : i64, {{.*}}threads = 128 : i64}
// CHECK-LABEL: @no_tiles_are_left
// CHECK-NOT: {{tensor<|tile_gpu\.[a-z]+ }}
// CHECK: llvm.return
func.func @no_tiles_are_left(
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
}

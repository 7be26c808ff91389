// PASSES: --tile-simplify

// CHECK-LABEL: @sum_joins_dot
// CHECK: tile.dot %arg2, %arg2, %arg3 :
// CHECK-NEXT: tile.store
func.func @sum_joins_dot(
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive},
    %a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %scale: tensor<16x16xf32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nothing = arith.constant 0.0 : f32
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<16x16xf32>
  %product = tile.dot %a, %a, %zeros : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %sum = arith.addf %product, %acc : tensor<16x16xf32>
  tile.store %sum, %out[%zero, %zero] : tensor<16x16xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @scale_joins_dot
// CHECK: tile.dot %arg2, %arg2, %arg3 scale %arg4
// CHECK-NEXT: tile.store
func.func @scale_joins_dot(
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive},
    %a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %scale: tensor<16x16xf32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nothing = arith.constant 0.0 : f32
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<16x16xf32>
  %product = tile.dot %a, %a, %zeros : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %scaled = arith.mulf %scale, %product : tensor<16x16xf32>
  %sum = arith.addf %acc, %scaled : tensor<16x16xf32>
  tile.store %sum, %out[%zero, %zero] : tensor<16x16xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @scale_joins_dot_of_integers
// CHECK: tile.dot %arg0, %arg0, %arg1 scale %arg2 {{.*}} -> tensor<32x32xf32>
// CHECK-NEXT: tile.store
func.func @scale_joins_dot_of_integers(
    %a: tensor<32x32xi8>, %acc: tensor<32x32xf32>, %scale: tensor<32x32xf32>, %base: !tile.ptr, %n: i32) {
  %zero = arith.constant 0 : i32
  %out = tile.view %base[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %zero : i32 -> tensor<32x32xi32>
  %product = tile.dot %a, %a, %zeros : tensor<32x32xi8>, tensor<32x32xi8> -> tensor<32x32xi32>
  %real = tile.cast %product : tensor<32x32xi32> -> tensor<32x32xf32>
  %scaled = arith.mulf %real, %scale : tensor<32x32xf32>
  %sum = arith.addf %acc, %scaled : tensor<32x32xf32>
  tile.store %sum, %out[%zero, %zero] : tensor<32x32xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @shared_product_stays
// CHECK: tile.dot
// CHECK-NEXT: arith.addf
// CHECK-NEXT: arith.subf
func.func @shared_product_stays(
    %out_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive},
    %a: tensor<16x16xf16>, %acc: tensor<16x16xf32>, %scale: tensor<16x16xf32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nothing = arith.constant 0.0 : f32
  %out = tile.view %out_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %zeros = tile.splat %nothing : f32 -> tensor<16x16xf32>
  %product = tile.dot %a, %a, %zeros : tensor<16x16xf16>, tensor<16x16xf16> -> tensor<16x16xf32>
  %first = arith.addf %acc, %product : tensor<16x16xf32>
  %sum = arith.subf %first, %product : tensor<16x16xf32>
  tile.store %sum, %out[%zero, %zero] : tensor<16x16xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @only_scalars_are_hoisted
// CHECK: arith.muli
// CHECK: scf.for
// CHECK-NEXT: tile.splat
func.func @only_scalars_are_hoisted(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %step = arith.constant 64 : i32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  scf.for %i = %zero to %n step %step : i32 {
    %square = arith.muli %n, %n : i32
    %t = tile.splat %square : i32 -> tensor<64xi32>
    tile.store %t, %x[%i] : tensor<64xi32>, !tile.view<1, i32> [i32]
  }
  return
}

// CHECK-LABEL: @dead_load_and_zero_fill_go
// CHECK-NOT: tensor<8xf32>
// CHECK: tile.load %{{[0-9]+}}[%c0_i32] :
func.func @dead_load_and_zero_fill_go(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %nothing = arith.constant 0.0 : f32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, f32>
  %unused = tile.load %x[%n] : !tile.view<1, f32> [i32] -> tensor<8xf32>
  %t = tile.load %x[%zero] fill %nothing : f32 : !tile.view<1, f32> [i32] -> tensor<4xf32>
  tile.store %t, %x[%n] : tensor<4xf32>, !tile.view<1, f32> [i32]
  return
}

// PASSES: --gpu-classify-accesses

module attributes {tile.target = "sm_90a"} {
// CHECK-LABEL: @aligned
// CHECK: tile.load {{.*}}<minor = 1, vector = 4, whole = 4, tma = true>
// CHECK: tile.store {{.*}}<minor = 1, vector = 4, whole = 4, tma = true>
func.func @aligned(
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

// CHECK-LABEL: @base_aligned_to_8
// CHECK: tile.load {{.*}}<minor = 1, vector = 2, whole = 2, tma = false>
func.func @base_aligned_to_8(
    %x_base: !tile.ptr {tile.multiple_of = 8}, %y_base: !tile.ptr {tile.multiple_of = 8},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %y = tile.view %y_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<4x128xf32>
  tile.store %t, %y[%zero, %zero] : tensor<4x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @odd_column
// CHECK: tile.load {{.*}}<minor = 1, vector = 1, whole = 1, tma = false>
func.func @odd_column(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %y_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %y = tile.view %y_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %one] : !tile.view<2, f32> [i32, i32] -> tensor<4x128xf32>
  tile.store %t, %y[%zero, %one] : tensor<4x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// CHECK-LABEL: @down_a_column
// CHECK: tile.load {{.*}}<minor = 0, vector = 1, whole = 1, tma = false>
func.func @down_a_column(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %y_base: !tile.ptr {tile.multiple_of = 16},
    %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %y = tile.view %y_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<128x1xf32>
  tile.store %t, %y[%zero, %zero] : tensor<128x1xf32>, !tile.view<2, f32> [i32, i32]
  return
}

// A TMA store could complete after a later load.
// CHECK-LABEL: @in_place
// CHECK: tile.store {{.*}}<minor = 1, vector = 4, whole = 4, tma = false>
func.func @in_place(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, f32> [i32, i32] -> tensor<4x128xf32>
  tile.store %t, %x[%zero, %zero] : tensor<4x128xf32>, !tile.view<2, f32> [i32, i32]
  return
}
}

// -----

// expected-error @+1 {{gpu-classify-accesses needs a module whose tile.target names a GPU}}
module attributes {tile.target = "x86-64-v3"} {}

// PASSES: --cpu-lower

module attributes {tile.target = "x86-64-v3"} {
// CHECK-LABEL: @eight_lanes
// CHECK-NOT: tensor<
// CHECK: vector<8xf32>
// CHECK-NOT: tensor<
// CHECK: llvm.return
func.func @eight_lanes(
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

// -----

module attributes {tile.target = "x86-64-v4"} {
// CHECK-LABEL: @sixteen_lanes
// CHECK: vector<16xf32>
func.func @sixteen_lanes(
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

// -----

module attributes {tile.target = "x86-64-v3"} {
// expected-error @+1 {{B for each thread; the limit is}}
func.func @too_much_scratch(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n, %n] [%n, %one] : [i32, i32] [i32, i32] -> !tile.view<2, i64>
  %t = tile.load %x[%zero, %zero] : !tile.view<2, i64> [i32, i32] -> tensor<32768x32768xi64>
  tile.store %t, %x[%zero, %zero] : tensor<32768x32768xi64>, !tile.view<2, i64> [i32, i32]
  return
}
}

// -----

// expected-error @+1 {{cpu-lower needs a module whose tile.target names a CPU}}
module attributes {tile.target = "sm_90a"} {}

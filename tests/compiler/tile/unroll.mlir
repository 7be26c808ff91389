// PASSES: --tile-unroll

// CHECK-LABEL: @groups_then_the_rest
// CHECK: scf.for %{{.*}} = %c0_i32 to %[[SPLIT:[0-9]+]]
// CHECK-COUNT-3: tile.store
// CHECK-NEXT: }
// CHECK-NEXT: scf.for %{{.*}} = %[[SPLIT]] to %arg1
// CHECK-NEXT: tile.store
// CHECK-NEXT: }
func.func @groups_then_the_rest(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  scf.for %i = %zero to %n step %one : i32 {
    tile.store %i, %x[%i] : i32, !tile.view<1, i32> [i32]
  } {tile.unroll = 3 : i32}
  return
}

// CHECK-LABEL: @short_loop_vanishes
// CHECK-NOT: scf.for
// CHECK-COUNT-2: tile.store
// CHECK-NEXT: return
func.func @short_loop_vanishes(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  %two = arith.constant 2 : i32
  scf.for %i = %zero to %two step %one : i32 {
    tile.store %i, %x[%i] : i32, !tile.view<1, i32> [i32]
  } {tile.unroll = 4 : i32}
  return
}

// -----

func.func @too_many_copies(
    %x_base: !tile.ptr {tile.multiple_of = 16}, %n: i32 {tile.multiple_of = 16, tile.positive}) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %x = tile.view %x_base[%n] [%one] : [i32] [i32] -> !tile.view<1, i32>
  // expected-error @+1 {{unrolling this loop 50000 times would make over 100000 operations}}
  scf.for %i = %zero to %n step %one : i32 {
    tile.store %i, %x[%i] : i32, !tile.view<1, i32> [i32]
  } {tile.unroll = 50000 : i32}
  return
}

func.func @too_few_extents(%p: !tile.ptr, %n: i32) {
  // expected-error @+1 {{expected 2 extents, got 1}}
  %v = tile.view %p[%n] [%n] : [i32] [i32] -> !tile.view<2, f32>
  return
}

// -----

func.func @mixed_strides(%p: !tile.ptr, %n: i32, %wide: i64) {
  // expected-error @+1 {{has strides of different types}}
  %v = tile.view %p[%n, %n] [%wide, %n] : [i32, i32] [i64, i32] -> !tile.view<2, f32>
  return
}

// -----

func.func @unknown_view(%v: !tile.view<2, f32>, %n: i32) {
  // expected-error @+1 {{needs a view made directly by tile.view}}
  %t = tile.load %v[%n, %n] : !tile.view<2, f32> [i32, i32] -> tensor<4xf32>
  return
}

// -----

func.func @too_few_coordinates(%p: !tile.ptr, %n: i32) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{expected 2 coordinates, got 1}}
  %t = tile.load %v[%n] : !tile.view<2, f32> [i32] -> f32
  return
}

// -----

func.func @other_elements(%p: !tile.ptr, %n: i32) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{expected elements of 'f32', got 'i32'}}
  tile.store %n, %v[%n, %n] : i32, !tile.view<2, f32> [i32, i32]
  return
}

// -----

func.func @tile_of_higher_rank(%p: !tile.ptr, %n: i32) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{has a tile of higher rank than its view}}
  %t = tile.load %v[%n, %n] : !tile.view<2, f32> [i32, i32] -> tensor<2x2x2xf32>
  return
}

// -----

func.func @positions_across_axes(%p: !tile.ptr, %n: i32, %rows: tensor<1x4xi32>) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{coordinate 0 must be a scalar, or a tile along that axis only}}
  %t = tile.load %v[%rows, %n] : !tile.view<2, f32> [tensor<1x4xi32>, i32] -> tensor<4x4xf32>
  return
}

// -----

func.func @positions_on_a_leading_axis(%p: !tile.ptr, %n: i32, %rows: tensor<1xi32>) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{coordinate 0 must be a scalar}}
  %t = tile.load %v[%rows, %n] : !tile.view<2, f32> [tensor<1xi32>, i32] -> tensor<4xf32>
  return
}

// -----

func.func @too_few_offsets(%p: !tile.ptr, %n: i32, %at: tensor<2xi32>) {
  %v = "tile.view"(%p) : (!tile.ptr) -> !tile.view<0, f32>
  // expected-error @+1 {{needs offsets and a mask of its own shape}}
  %t = tile.load %v[%at] : !tile.view<0, f32> [tensor<2xi32>] -> tensor<4xf32>
  return
}

// -----

func.func @scalar_mask(%p: !tile.ptr, %n: i32, %at: tensor<4xi32>, %m: i1) {
  %v = "tile.view"(%p) : (!tile.ptr) -> !tile.view<0, f32>
  // expected-error @+1 {{needs offsets and a mask of its own shape}}
  %t = tile.load %v[%at] mask %m : i1 : !tile.view<0, f32> [tensor<4xi32>] -> tensor<4xf32>
  return
}

// -----

func.func @masked_view(%p: !tile.ptr, %n: i32, %m: i1) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{takes a mask only with offsets}}
  %t = tile.load %v[%n, %n] mask %m : i1 : !tile.view<2, f32> [i32, i32] -> f32
  return
}

// -----

func.func @other_fill(%p: !tile.ptr, %n: i32) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{has a fill of another type than its elements}}
  %t = tile.load %v[%n, %n] fill %n : i32 : !tile.view<2, f32> [i32, i32] -> tensor<4xf32>
  return
}

// -----

func.func @expected_without_exchange(%p: !tile.ptr, %n: i32, %t: tensor<4xi32>) {
  %v = tile.view %p[%n] [%n] : [i32] [i32] -> !tile.view<1, i32>
  // expected-error @+1 {{takes expected values only for an exchange}}
  %r = tile.atomic <add> <relaxed> %t, %v[%n] expected %t : tensor<4xi32>
      : tensor<4xi32>, !tile.view<1, i32> [i32]
  return
}

// -----

func.func @expected_of_other_type(%p: !tile.ptr, %n: i32, %t: tensor<4xi32>, %e: tensor<4xi64>) {
  %v = tile.view %p[%n] [%n] : [i32] [i32] -> !tile.view<1, i32>
  // expected-error @+1 {{and of its own type}}
  %r = tile.atomic <exchange> <relaxed> %t, %v[%n] expected %e : tensor<4xi64>
      : tensor<4xi32>, !tile.view<1, i32> [i32]
  return
}

// -----

func.func @narrow_maximum(%p: !tile.ptr, %n: i32, %t: tensor<4xf16>) {
  %v = tile.view %p[%n] [%n] : [i32] [i32] -> !tile.view<1, f16>
  // expected-error @+1 {{can only add 16-bit floats}}
  %r = tile.atomic <max> <relaxed> %t, %v[%n]
      : tensor<4xf16>, !tile.view<1, f16> [i32]
  return
}

// -----

func.func @atomic_coordinates(%p: !tile.ptr, %n: i32, %t: tensor<4xf32>) {
  %v = tile.view %p[%n] [%n] : [i32] [i32] -> !tile.view<1, f32>
  // expected-error @+1 {{expected 1 coordinates, got 2}}
  %r = tile.atomic <add> <relaxed> %t, %v[%n, %n]
      : tensor<4xf32>, !tile.view<1, f32> [i32, i32]
  return
}

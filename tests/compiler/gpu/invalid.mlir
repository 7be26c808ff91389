// expected-error @+1 {{minor axis must be one of its axes}}
!no_such_axis = !tile_gpu.buffer<tensor<8x8xf32>, minor = 2, swizzle = 0>

// -----

// expected-error @+1 {{a swizzled buffer has two axes, and whole panels}}
!odd_swizzle = !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 16>

// -----

// expected-error @+1 {{a swizzled buffer has two axes, and whole panels}}
!one_axis = !tile_gpu.buffer<tensor<8xf32>, minor = 0, swizzle = 32>

// -----

// expected-error @+1 {{a swizzled buffer has two axes, and whole panels}}
!part_of_a_panel = !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 64>

// -----

// expected-error @+1 {{a digit's size must be positive}}
#empty_digit = #tile_gpu.layout<registers [(0, 0, 1)] lanes [(32)] warps [(4)]>

// -----

func.func @no_partitions() {
  // expected-error @+1 {{needs at least one partition}}
  "tile_gpu.warp_specialise"() {warps = array<i32>} : () -> ()
  return
}

// -----

func.func @partition_without_warps() {
  // expected-error @+1 {{a number of warps for each}}
  tile_gpu.warp_specialise [4, 1] {
    tile_gpu.barrier
  }
  return
}

// -----

func.func @too_many_slots() {
  // expected-error @+1 {{maximum value is 32}}
  %ring = tile_gpu.ring {slots = 33 : i32, copying_warps = 0 : i32}
  return
}

// -----

func.func @write_too_large(%t: tensor<8x9xf32>, %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  tile_gpu.write %t, %b : tensor<8x9xf32>, !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>
  return
}

// -----

func.func @write_past_corner(%t: tensor<8x8xf32>, %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  tile_gpu.write %t, %b {corner = array<i64: 0, 1>}
      : tensor<8x8xf32>, !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>
  return
}

// -----

func.func @read_past_corner(%b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  %t = tile_gpu.read %b {corner = array<i64: 5, 0>}
      : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0> -> tensor<4x8xf32>
  return
}

// -----

func.func @write_other_type(%t: tensor<8x8xi32>, %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  tile_gpu.write %t, %b : tensor<8x8xi32>, !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>
  return
}

// -----

func.func @read_too_large(%b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  %t = tile_gpu.read %b : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0> -> tensor<9x8xf32>
  return
}

// -----

func.func @read_reshapes_swizzled(%b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 32>) {
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  %t = tile_gpu.read %b : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 32> -> tensor<64xf32>
  return
}

// -----

func.func @mma_too_deep(%b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>, %acc: tensor<8x8xf32>) {
  // expected-error @+1 {{has an operand that is smaller than the product needs}}
  %r = tile_gpu.mma %b, %b, %acc {depth = 16, depth_axes = array<i32: 1, 1>}
      : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>,
        !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0> -> tensor<8x8xf32>
  return
}

// -----

func.func @mma_too_wide(%b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>, %acc: tensor<8x16xf32>) {
  // expected-error @+1 {{has an operand that is smaller than the product needs}}
  %r = tile_gpu.mma %b, %b, %acc {depth = 8, depth_axes = array<i32: 1, 1>}
      : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>,
        !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0> -> tensor<8x16xf32>
  return
}

// -----

func.func @mma_no_such_axis(%b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>, %acc: tensor<8x8xf32>) {
  // expected-error @+1 {{has an operand that is smaller than the product needs}}
  %r = tile_gpu.mma %b, %b, %acc {depth = 8, depth_axes = array<i32: 1, 2>}
      : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>,
        !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0> -> tensor<8x8xf32>
  return
}

// -----

func.func @copy_in_too_large(%p: !tile.ptr, %n: i32, %ring: !tile_gpu.ring,
    %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  tile_gpu.copy_in %v[%n, %n] to %b in %ring[%n]
      {tile = tensor<16x8xf32>, access = #tile_gpu.access<minor = 1, vector = 1, whole = 1, tma = false>}
      : !tile.view<2, f32> [i32, i32], !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>
  return
}

// -----

func.func @copy_in_coordinates(%p: !tile.ptr, %n: i32, %ring: !tile_gpu.ring,
    %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{expected 2 coordinates, got 1}}
  tile_gpu.copy_in %v[%n] to %b in %ring[%n]
      {tile = tensor<8x8xf32>, access = #tile_gpu.access<minor = 1, vector = 1, whole = 1, tma = false>}
      : !tile.view<2, f32> [i32], !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>
  return
}

// -----

func.func @copy_out_too_large(%p: !tile.ptr, %n: i32, %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{has a tile that does not fit its buffer}}
  tile_gpu.copy_out %b to %v[%n, %n] {tile = tensor<16x8xf32>}
      : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>, !tile.view<2, f32> [i32, i32]
  return
}

// -----

func.func @copy_out_coordinates(%p: !tile.ptr, %n: i32, %b: !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>) {
  %v = tile.view %p[%n, %n] [%n, %n] : [i32, i32] [i32, i32] -> !tile.view<2, f32>
  // expected-error @+1 {{expected 2 coordinates, got 1}}
  tile_gpu.copy_out %b to %v[%n] {tile = tensor<8x8xf32>}
      : !tile_gpu.buffer<tensor<8x8xf32>, minor = 1, swizzle = 0>, !tile.view<2, f32> [i32]
  return
}

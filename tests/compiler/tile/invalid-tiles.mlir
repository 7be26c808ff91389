func.func @bitcast_widens(%t: tensor<4xf16>) {
  // expected-error @+1 {{must keep the number of bits}}
  %r = tile.bitcast %t : tensor<4xf16> -> tensor<4xi32>
  return
}

// -----

func.func @item_of_many(%t: tensor<4xf32>) {
  // expected-error @+1 {{needs a tile of one element}}
  %r = tile.item %t : tensor<4xf32> -> f32
  return
}

// -----

func.func @broadcast_long_axis(%t: tensor<2xf32>) {
  // expected-error @+1 {{can only repeat axes of extent 1}}
  %r = tile.broadcast %t : tensor<2xf32> -> tensor<4xf32>
  return
}

// -----

func.func @broadcast_adds_axis(%t: tensor<4xf32>) {
  // expected-error @+1 {{can only repeat axes of extent 1}}
  %r = tile.broadcast %t : tensor<4xf32> -> tensor<4x4xf32>
  return
}

// -----

func.func @reshape_grows(%t: tensor<4xf32>) {
  // expected-error @+1 {{must keep the number of elements}}
  %r = tile.reshape %t : tensor<4xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @transpose_descending(%t: tensor<2x3xf32>) {
  // expected-error @+1 {{needs two of its axes, in ascending order}}
  %r = tile.transpose %t [1, 0] : tensor<2x3xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @transpose_no_such_axis(%t: tensor<2x3xf32>) {
  // expected-error @+1 {{needs two of its axes}}
  %r = tile.transpose %t [0, 2] : tensor<2x3xf32> -> tensor<3x2xf32>
  return
}

// -----

func.func @transpose_keeps_shape(%t: tensor<2x3xf32>) {
  // expected-error @+1 {{must swap the extents of its axes}}
  %r = tile.transpose %t [0, 1] : tensor<2x3xf32> -> tensor<2x3xf32>
  return
}

// -----

func.func @slice_past_end(%t: tensor<4xf32>) {
  // expected-error @+1 {{must give a part of one axis}}
  %r = tile.slice %t {axis = 0 : i32, begin = 3} : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @slice_before_start(%t: tensor<4xf32>) {
  // expected-error @+1 {{must give a part of one axis}}
  %r = tile.slice %t {axis = 0 : i32, begin = -1} : tensor<4xf32> -> tensor<2xf32>
  return
}

// -----

func.func @slice_of_two_axes(%t: tensor<4x4xf32>) {
  // expected-error @+1 {{must give a part of one axis}}
  %r = tile.slice %t {axis = 0 : i32, begin = 0} : tensor<4x4xf32> -> tensor<2x2xf32>
  return
}

// -----

func.func @parts_too_narrow(%t: tensor<2x4xf32>) {
  // expected-error @+1 {{has parts that differ off its axis}}
  %r = tile.concatenate %t, %t {axis = 0 : i32} : tensor<2x4xf32>, tensor<2x4xf32> -> tensor<4x5xf32>
  return
}

// -----

func.func @parts_too_short(%t: tensor<2x4xf32>) {
  // expected-error @+1 {{must be as long as its parts together}}
  %r = tile.concatenate %t, %t {axis = 0 : i32} : tensor<2x4xf32>, tensor<2x4xf32> -> tensor<5x4xf32>
  return
}

// -----

func.func private @add(%a: f32, %b: f32) -> f32 {
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
func.func @no_result(%t: tensor<4xf32>) {
  // expected-error @+1 {{needs one result for each of its sources}}
  tile.reduce @add(%t) axis 0 : (tensor<4xf32>) -> ()
  return
}

// -----

func.func private @add(%a: f32, %b: f32) -> f32 {
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
func.func @no_such_axis(%t: tensor<4xf32>) {
  // expected-error @+1 {{has no axis 1}}
  %r = tile.reduce @add(%t) axis 1 : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func private @add(%a: f32, %b: f32) -> f32 {
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
func.func @reduce_keeps_extent(%t: tensor<4xf32>) {
  // expected-error @+1 {{has sources or results of the wrong shape or type}}
  %r = tile.reduce @add(%t) axis 0 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func private @add(%a: f32, %b: f32) -> f32 {
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
func.func @scan_drops_extent(%t: tensor<4xf32>) {
  // expected-error @+1 {{has sources or results of the wrong shape or type}}
  %r = tile.scan @add(%t) axis 0 : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func private @add(%a: f32, %b: f32) -> f32 {
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
func.func @missing_combiner(%t: tensor<4xf32>) {
  // expected-error @+1 {{needs a combiner from two of each element type to one}}
  %r = tile.reduce @absent(%t) axis 0 : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----

func.func private @add(%a: f32, %b: f32) -> f32 {
  %sum = arith.addf %a, %b : f32
  return %sum : f32
}
func.func @combiner_of_other_type(%t: tensor<4xi32>) {
  // expected-error @+1 {{needs a combiner from two of each element type to one}}
  %r = tile.scan @add(%t) axis 0 : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----

func.func @inner_extents(%a: tensor<2x3xf16>, %b: tensor<4x2xf16>, %c: tensor<2x2xf32>) {
  // expected-error @+1 {{must take MxK and KxN tiles to an MxN tile}}
  %r = tile.dot %a, %b, %c : tensor<2x3xf16>, tensor<4x2xf16> -> tensor<2x2xf32>
  return
}

// -----

func.func @mixed_floats(%a: tensor<2x2xf16>, %b: tensor<2x2xbf16>, %c: tensor<2x2xf32>) {
  // expected-error @+1 {{must take like floats to f32, or i8 to i32}}
  %r = tile.dot %a, %b, %c : tensor<2x2xf16>, tensor<2x2xbf16> -> tensor<2x2xf32>
  return
}

// -----

func.func @integers_to_float(%a: tensor<2x2xi8>, %b: tensor<2x2xi8>, %c: tensor<2x2xf32>) {
  // expected-error @+1 {{must take like floats to f32, or i8 to i32}}
  %r = tile.dot %a, %b, %c : tensor<2x2xi8>, tensor<2x2xi8> -> tensor<2x2xf32>
  return
}

// -----

func.func @narrow_scale(%a: tensor<2x2xf16>, %b: tensor<2x2xf16>, %c: tensor<2x2xf32>, %s: tensor<2x1xf32>) {
  // expected-error @+1 {{needs a scale of the result's type}}
  %r = tile.dot %a, %b, %c scale %s : tensor<2x1xf32> : tensor<2x2xf16>, tensor<2x2xf16> -> tensor<2x2xf32>
  return
}

// -----

func.func @fourth_grid_axis() {
  // expected-error @+1 {{maximum value is 2}}
  %id = tile.program_id 3
  return
}

// -----

func.func @multiple_of_zero(%n: i32) {
  // expected-error @+1 {{value is positive}}
  %r = tile.assume_multiple %n by 0 : i32
  return
}

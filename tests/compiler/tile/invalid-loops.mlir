func.func @other_terminator(%go: i1) {
  // expected-error @+1 {{must end with tile.yield}}
  tile.while %go : (i1) -> () {
    llvm.return %go : i1
  }
  return
}

// -----

func.func @yields_too_much(%go: i1, %n: i32) {
  // expected-error @+1 {{different number of region iter_args and yielded values}}
  %r = tile.while %go, %n : (i1, i32) -> i32 {
  ^trip(%i: i32):
    tile.yield if %go with %i, %i : i32, i32
  }
  return
}

// -----

func.func @yield_outside_loop(%go: i1) {
  // expected-error @+1 {{expects parent op 'tile.while'}}
  tile.yield if %go
}

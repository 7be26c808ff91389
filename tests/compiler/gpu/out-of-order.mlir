// PASSES: --gpu-insert-barriers

module attributes {tile.target = "sm_90a"} {
// expected-error @+1 {{run gpu-allocate-shared-memory first}}
func.func @too_early() {
  return
}
}

// PASSES: --expand-math

// CHECK-LABEL: @functions_become_arithmetic
// CHECK-NOT: math.{{exp|log|erf}}
// CHECK: math.fma
// CHECK-NOT: math.{{exp|log|erf}}
// CHECK: return
func.func @functions_become_arithmetic(%x: f32) -> f32 {
  %a = math.exp2 %x : f32
  %b = math.log %a : f32
  %c = math.erf %b : f32
  return %c : f32
}

// CHECK-LABEL: @instruction_stays
// CHECK-NEXT: math.sqrt
func.func @instruction_stays(%x: f32) -> f32 {
  %root = math.sqrt %x : f32
  return %root : f32
}

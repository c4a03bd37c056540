// RUN: narrowcast-opt %s -p expand-halves | filecheck %s --check-prefixes=CHECK,NATIVE
// RUN: narrowcast-opt %s -p 'expand-halves{native-f16=false}' | filecheck %s --check-prefixes=CHECK,SOFT

func.func @half(%a: f16, %b: f16) -> f16 {
  %c = arith.addf %a, %b : f16
  return %c : f16
}

// CHECK-LABEL: func.func @half
// NATIVE-NEXT: %[[A:.*]] = arith.extf %a : f16 to f32
// NATIVE-NEXT: %[[B:.*]] = arith.extf %b : f16 to f32
// NATIVE-NEXT: %[[C:.*]] = arith.addf %[[A]], %[[B]] : f32
// NATIVE-NEXT: arith.truncf %[[C]] : f32 to f16
// SOFT-NOT:    arith.{{extf|truncf}}
// SOFT:        arith.bitcast %{{.*}} : i16 to f16

func.func @bfloat(%a: bf16) -> bf16 {
  %b = arith.mulf %a, %a : bf16
  return %b : bf16
}

// CHECK-LABEL: func.func @bfloat
// CHECK-NOT:   arith.extf
// CHECK:       arith.mulf %{{.*}} : f32
// CHECK-NOT:   arith.truncf
// CHECK:       arith.bitcast %{{.*}} : i16 to bf16

func.func @unchanged(%c: i1, %a: f16, %b: f16, %x: f32) -> (f16, f64) {
  %chosen = arith.select %c, %a, %b : f16
  %wide = arith.extf %x : f32 to f64
  return %chosen, %wide : f16, f64
}

// CHECK-LABEL: func.func @unchanged
// CHECK-NEXT:  %chosen = arith.select %c, %a, %b : f16
// CHECK-NEXT:  %wide = arith.extf %x : f32 to f64

// RUN: narrowcast-opt %s -p 'introduce-jitter{names="y,z"}' | filecheck %s --check-prefixes=CHECK,FIXED -DSEED=0
// RUN: narrowcast-opt %s -p 'introduce-jitter{names="y,z" seed=42}' | filecheck %s --check-prefixes=CHECK,FIXED -DSEED=42
// RUN: narrowcast-opt %s -p 'introduce-jitter{names="y,z" seed-argument=noise}' | filecheck %s --check-prefixes=CHECK,ARGUMENT
// RUN: narrowcast-opt %s -p 'introduce-jitter{names=y dtype=bf16}' | filecheck %s --check-prefix=COARSE
// RUN: narrowcast-opt %s -p 'introduce-jitter{names=y dtype=f32}' | filecheck %s --check-prefix=OWN

// FIXED:         func.func @main(%x: f32) -> f32
// FIXED-NEXT:    arith.constant [[SEED]] : i64
// ARGUMENT:      func.func @main(%x: f32, %seed: i64 {narrowcast.name = "noise", narrowcast.seed}) -> f32
// CHECK:         %[[FIRST:.*]] = arith.extui
// FIXED-NEXT:    %a = func.call @shared_jittered(%x, %[[FIRST]]) : (f32, i64) -> f32
// ARGUMENT-NEXT: %a = func.call @shared(%x, %[[FIRST]]) : (f32, i64) -> f32
// CHECK:         %[[SECOND:.*]] = arith.extui
// CHECK-NEXT:    %b = func.call @helper(%a, %[[SECOND]])
// CHECK-NEXT:    %c = func.call @untouched(%b) : (f32) -> f32
func.func @main(%x: f32) -> f32 {
  %a = func.call @shared(%x) : (f32) -> f32
  %b = func.call @helper(%a) : (f32) -> f32
  %c = func.call @untouched(%b) : (f32) -> f32
  return %c : f32
}

// FIXED:      func.func @shared(%x: f32) -> f32
// FIXED-NEXT: %[[CONSTANT:.*]] = arith.constant [[SEED]] : i64
// FIXED-NEXT: func.call @shared_jittered(%x, %[[CONSTANT]])
// FIXED:      func.func private @shared_jittered(%x: f32, %seed: i64)
// ARGUMENT:   func.func @shared(%x: f32, %seed: i64
// The factor is three quarters of the unit roundoff, over 2^31.
// CHECK:       arith.sitofp
// CHECK-NEXT:  arith.constant 1.70530257e-13 : f32
// COARSE:      arith.sitofp
// COARSE-NEXT: arith.constant 1.36424205e-12 : f32
// OWN:         arith.bitcast %y : f32 to i32
// CHECK:       %y_jittered = arith.select
// CHECK-NEXT:  func.return %y_jittered
func.func @shared(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

// CHECK: func.func private @helper(%x: f32, %seed: i64
// CHECK: affine.for
// CHECK: arith.index_cast %i : index to i32
// CHECK: %z_jittered = arith.select
func.func private @helper(%x: f32) -> f32 {
  "affine.for"() <{lowerBoundMap = affine_map<() -> (0)>, upperBoundMap = affine_map<() -> (4)>,
      step = 1 : index, operandSegmentSizes = array<i32: 0, 0, 0>}> ({
  ^bb0(%i: index):
    %z = arith.negf %x : f32
    "test.op"(%z) : (f32) -> ()
    "affine.yield"() : () -> ()
  }) : () -> ()
  return %x : f32
}

// CHECK:      func.func private @untouched(%x: f32) -> f32
// CHECK-NEXT: func.return %x
func.func private @untouched(%x: f32) -> f32 {
  return %x : f32
}

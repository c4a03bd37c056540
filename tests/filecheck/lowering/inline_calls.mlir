// RUN: narrowcast-opt %s -p inline-calls | filecheck %s
// RUN: narrowcast-opt %s -p 'inline-calls{entry="twice"}' | filecheck %s --check-prefix=ENTRY

func.func private @negated(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

func.func @twice(%x: f32) -> f32 {
  %y = func.call @negated(%x) : (f32) -> f32
  %z = func.call @negated(%y) : (f32) -> f32
  return %z : f32
}

func.func @main(%x: f32, %c: i1) -> f32 {
  %y = scf.if %c -> f32 {
    %z = func.call @twice(%x) : (f32) -> f32
    scf.yield %z : f32
  } else {
    scf.yield %x : f32
  }
  return %y : f32
}

// The private function goes, and the public ones stay.
// CHECK-NOT:  @negated
// CHECK:      func.func @twice
// CHECK-NEXT:   %[[ONCE:.*]] = arith.negf %x
// CHECK-NEXT:   %[[TWICE:.*]] = arith.negf %[[ONCE]]
// CHECK-NEXT:   func.return %[[TWICE]]
// CHECK:      func.func @main
// CHECK-NEXT:   scf.if
// CHECK-NEXT:     %[[FIRST:.*]] = arith.negf %x
// CHECK-NEXT:     %[[SECOND:.*]] = arith.negf %[[FIRST]]
// CHECK-NEXT:     scf.yield %[[SECOND]]

// ENTRY-NOT: @negated
// ENTRY:     func.func @twice
// ENTRY-NOT: func.func

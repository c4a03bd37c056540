// RUN: narrowcast-opt %s -p 'amp-convert{remarks=true}' 2>&1 > /dev/null | filecheck %s
// RUN: narrowcast-opt %s -p 'amp-convert{remarks=true dtype=bf16}' 2>&1 > /dev/null | filecheck %s --check-prefix=BF16
// RUN: narrowcast-opt %s -p amp-convert 2>&1 | filecheck %s --check-prefix=QUIET
// RUN: narrowcast-opt %s -p 'amp-convert{narrow=overflows}' 2>&1 > /dev/null | filecheck %s --check-prefix=ASKED

// QUIET-NOT: remark
// ASKED:     remark: scalar.dot (contraction) stays in f32: it reads a constant that would overflow
// ASKED-NOT: remark

!v = tensor<2xf32>
!s = tensor<f32>

func.func @main(%x: !v, %scale: !s, %ids: tensor<2xi64>, %half: tensor<2xf16>) {
  %few_tiny = arith.constant dense<[1.0e-30, 65519.0]> : !v
  // CHECK: m.py:7:9: remark: scalar.dot (contraction) reads f16 and sums in f32
  // BF16:  m.py:7:9: remark: scalar.dot (contraction) reads bf16 and sums in f32
  %fine = scalar.dot %x, %few_tiny : (!v, !v) -> !s loc("m.py":7:9)

  %infinite = arith.constant dense<[0xFF800000, 0x3F800000]> : !v
  // CHECK-NEXT: scalar.dot (contraction) reads f16
  // BF16-NEXT:  scalar.dot (contraction) reads bf16
  %no_worse = scalar.dot %x, %infinite : (!v, !v) -> !s

  %huge = arith.constant dense<[1.0, -65520.0]> : !v
  %copied = scalar.copy %huge : (!v) -> !v
  // CHECK-NEXT: scalar.dot (contraction) stays in f32: it reads a constant that would overflow f16 (65520)
  // BF16-NEXT:  scalar.dot (contraction) reads bf16
  %overflows = scalar.dot %x, %copied : (!v, !v) -> !s

  %tiny = arith.constant dense<[0.0, 1.0e-7]> : !v
  // CHECK-NEXT: stays in f32: it reads a constant that would vanish in f16 (at most 1e-07)
  // BF16-NEXT:  scalar.dot (contraction) reads bf16
  %vanishes = scalar.dot %x, %tiny : (!v, !v) -> !s

  // CHECK-NEXT: stays in f32: it reads a rank-0 value
  %scaled = scalar.dot %x, %scale : (!v, !s) -> !v
  %spread = scalar.broadcast %scale to [2] : (!s) -> !v
  // CHECK-NEXT: stays in f32: it reads a rank-0 value
  %still_scaled = scalar.dot %x, %spread : (!v, !v) -> !s

  %counts = scalar.convert %ids to f32 : (tensor<2xi64>) -> !v
  // CHECK-NEXT: stays in f32: it reads a value converted from an integer
  %counted = scalar.dot %x, %counts : (!v, !v) -> !s

  // CHECK-NEXT: scalar.dot (reduction) stays in f32: the policy table says so
  %norm = scalar.dot %x, %x : (!v, !v) -> !s
  // CHECK-NEXT: scalar.elementwise (exponential) stays in f32: the policy table says so
  %exp = scalar.elementwise "exp" %x : (!v) -> !v
  // CHECK-NEXT: scalar.elementwise (elementwise) stays in f32: it follows its operands
  %sum = scalar.elementwise "add" %x, %x : (!v, !v) -> !v

  %wide = scalar.convert %half to f32 : (tensor<2xf16>) -> !v
  // CHECK-NEXT: scalar.elementwise (elementwise) stays in f32: its result might not fit f16
  %square = scalar.elementwise "mul" %wide, %wide : (!v, !v) -> !v
  // CHECK-NEXT: scalar.elementwise (movement) runs in f16
  %relu = scalar.elementwise "relu" %wide : (!v) -> !v
  // CHECK-NOT: remark
  return
}

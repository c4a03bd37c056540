// RUN: narrowcast-opt %s -p 'amp-convert{keep=pinned}' | filecheck %s --check-prefixes=CHECK,DEFAULT
// RUN: narrowcast-opt %s -p 'amp-convert{keep=pinned constants=true remarks=true}' > %t 2> %t.remarks
// RUN: filecheck %s --input-file %t --check-prefixes=CHECK,STORED
// RUN: filecheck %s --input-file %t.remarks --check-prefix=WHY
// RUN: narrowcast-opt %t -p 'amp-convert{keep=pinned constants=true}' | cmp %t -

!v = tensor<2xf32>
!s = tensor<f32>

func.func @main(%x: !v) -> (!s, !v, !s, !s, !v, !v) {
  // Only a narrow op reads this, so no f32 copy is left.
  // CHECK:      @main
  // CHECK-NEXT: amp.cast %x to f16
  // CHECK-NEXT: %weights = arith.constant {{.*}} : tensor<2xf16>
  // CHECK-NEXT: %product = scalar.dot
  %weights = arith.constant dense<[0.1, 0.2]> : !v
  %product = scalar.dot %x, %weights : (!v, !v) -> !s

  // DEFAULT-NEXT: %bias = arith.constant {{.*}} : tensor<2xf32>
  // STORED-NEXT:  %bias = arith.constant {{.*}} : tensor<2xf16>
  // STORED-NEXT:  %bias_f32 = amp.cast %bias to f32
  // STORED-NEXT:  %biased = scalar.elementwise "add" %x, %bias_f32
  // WHY:          arith.constant (movement) is stored in f16
  %bias = arith.constant dense<[0.3, 0.4]> : !v
  %biased = scalar.elementwise "add" %x, %bias : (!v, !v) -> !v

  // A kept op sees unrounded values, even through a view.
  // CHECK:      %shared = arith.constant {{.*}} : tensor<2xf32>
  // CHECK-NEXT: [[HALF:%\w+]] = arith.constant {{.*}} : tensor<2xf16>
  // CHECK-NEXT: %view = scalar.copy %shared :
  // CHECK-NEXT: %pinned = scalar.dot %x, %view
  // CHECK-NEXT: %free = scalar.dot %x_f16, [[HALF]]
  // WHY:        arith.constant (movement) stays in f32: it is read by scalar.dot, which is kept
  // WHY-NEXT:   scalar.dot (contraction) stays in f32: keep=pinned says so
  %shared = arith.constant dense<[0.6, 0.7]> : !v
  %view = scalar.copy %shared : (!v) -> !v
  %pinned = scalar.dot %x, %view : (!v, !v) -> !s
  %free = scalar.dot %x, %shared : (!v, !v) -> !s

  // CHECK: %mask = arith.constant {{.*}} : tensor<2xf32>
  // WHY:   arith.constant (movement) stays in f32: it is a constant that would overflow f16 (1e+09)
  %mask = arith.constant dense<[0.0, -1.0e9]> : !v
  %masked = scalar.elementwise "add" %x, %mask : (!v, !v) -> !v

  // One repeated number takes no room.
  // CHECK: %epsilon = arith.constant {{.*}} : tensor<2xf32>
  %epsilon = arith.constant dense<1.0e-5> : !v
  %raised = scalar.elementwise "add" %x, %epsilon : (!v, !v) -> !v
  return %product, %biased, %pinned, %free, %masked, %raised : !s, !v, !s, !s, !v, !v
}

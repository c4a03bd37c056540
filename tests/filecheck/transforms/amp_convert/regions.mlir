// RUN: narrowcast-opt %s -p amp-convert > %t
// RUN: filecheck %s --input-file %t
// RUN: narrowcast-opt %t -p amp-convert | cmp %t -

!m = tensor<2x2xf32>

// What the loop does not change is cast before it, even if the loop carries it or slices it.
func.func @loop(%x: !m, %w: !m, %stack: tensor<?x2x2xf32>, %n: index) -> !m {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last:2 = scf.for %i = %zero to %n step %one iter_args(%h = %x, %carried = %w) -> (!m, !m) {
    %layer = tensor.extract_slice %stack[%i, 0, 0] [1, 2, 2] [1, 1, 1] : tensor<?x2x2xf32> to !m
    %a = linalg.matmul ins(%h, %carried : !m, !m) outs(%x : !m) -> !m
    %b = linalg.matmul ins(%h, %layer : !m, !m) outs(%a : !m) -> !m
    scf.yield %b, %carried : !m, !m
  }
  return %last#0 : !m
}
// CHECK-LABEL: @loop
// CHECK-DAG:   %w_f16 = amp.cast %w to f16
// CHECK-DAG:   %stack_f16 = amp.cast %stack to f16
// CHECK:       scf.for {{.*}} -> (tensor<2x2xf32>, tensor<2x2xf32>)
// CHECK-NEXT:  %h_f16 = amp.cast %h to f16
// CHECK-NEXT:  %layer = tensor.extract_slice %stack_f16
// CHECK-NEXT:  %a = linalg.generic {{.*}} ins(%h_f16, %w_f16 :
// CHECK-NOT:   amp.cast
// CHECK:       %b = linalg.generic {{.*}} ins(%h_f16, %layer :

func.func @while(%x: !m, %w: !m, %go: i1) -> !m {
  %last:2 = scf.while (%h = %x, %carried = %w) : (!m, !m) -> (!m, !m) {
    scf.condition(%go) %carried, %h : !m, !m
  } do {
  ^bb0(%weights: !m, %state: !m):
    %new = linalg.matmul ins(%state, %weights : !m, !m) outs(%x : !m) -> !m
    scf.yield %new, %weights : !m, !m
  }
  return %last#1 : !m
}
// CHECK-LABEL: @while
// CHECK-NEXT:  %w_f16 = amp.cast %w to f16
// CHECK-NEXT:  scf.while
// CHECK:       %new = linalg.generic {{.*}} ins(%state_f16, %w_f16 :

func.func @branches(%x: !m, %which: i1) -> !m {
  %y = scf.if %which -> (!m) {
    %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
    %product = linalg.matmul ins(%x, %w : !m, !m) outs(%x : !m) -> !m
    scf.yield %product : !m
  } else {
    scf.yield %x : !m
  }
  return %y : !m
}
// CHECK-LABEL: @branches
// CHECK:       %w = arith.constant {{.*}} : tensor<2x2xf16>
// CHECK-NEXT:  %product = linalg.generic {{.*}} ins(%x_f16, %w :
// CHECK:       scf.yield %product : tensor<2x2xf32>
// CHECK:       scf.yield %x : tensor<2x2xf32>

// A constant that would overflow is followed through a branch and into a call.
func.func @calls(%x: !m, %which: i1) -> (!m, !m) {
  %huge = arith.constant dense<1.0e9> : !m
  %either = scf.if %which -> (!m) {
    scf.yield %huge : !m
  } else {
    scf.yield %x : !m
  }
  %a = func.call @given_huge(%either) : (!m) -> !m
  %b = func.call @given_data(%x) : (!m) -> !m
  return %a, %b : !m, !m
}
func.func private @given_huge(%x: !m) -> !m {
  %y = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  return %y : !m
}
func.func private @given_data(%x: !m) -> !m {
  %y = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  return %y : !m
}
// CHECK:      func.func private @given_huge
// CHECK-NEXT: %y = linalg.matmul ins(%x, %x :
// CHECK:      func.func private @given_data(%x: tensor<2x2xf32>) -> tensor<2x2xf32>
// CHECK-NEXT: %x_f16 = amp.cast %x to f16

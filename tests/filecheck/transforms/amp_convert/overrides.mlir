// RUN: narrowcast-opt %s -p 'amp-convert{keep="enc/*,head"}' | filecheck %s --check-prefixes=F32-1,F32-2,F32-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{keep="*" narrow="enc/fc2"}' | filecheck %s --check-prefixes=F32-1,F16-2,F32-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{keep-ops=contraction narrow="enc/*"}' | filecheck %s --check-prefixes=F16-1,F16-2,F32-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{narrow=head keep=head}' | filecheck %s --check-prefixes=F16-1,F16-2,F32-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{follow-ops="scalar.*"}' | filecheck %s --check-prefixes=F32-1,F32-2,F32-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{follow=first}' | filecheck %s --check-prefixes=F32-1,F16-2,F16-HEAD

// To keep a value is to keep its readers, and to keep a call is to keep its function.
// RUN: narrowcast-opt %s -p 'amp-convert{keep=x}' | filecheck %s --check-prefixes=F32-1,F16-2,F16-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{keep=w}' | filecheck %s --check-prefixes=F32-1,F32-2,F32-HEAD
// RUN: narrowcast-opt %s -p 'amp-convert{keep=called}' | filecheck %s --check-prefixes=F16-1,F16-2,F32-HEAD

// RUN: narrowcast-opt %s -p 'amp-convert{narrow-ops="linalg.exp,reduction" narrow=sum}' > %t
// RUN: filecheck %s --input-file %t --check-prefix=BOLD
// RUN: narrowcast-opt %t -p 'amp-convert{narrow-ops="linalg.exp,reduction" narrow=sum}' | cmp %t -

// RUN: not narrowcast-opt %s -p 'amp-convert{keep="enc/fc3"}' 2>&1 | filecheck %s --check-prefix=NAME
// NAME: error: amp-convert: nothing is named 'enc/fc3'; did you mean 'enc/fc2' or 'enc/fc1'
// RUN: not narrowcast-opt %s -p 'amp-convert{keep-ops="linalg.matmull"}' 2>&1 | filecheck %s --check-prefix=OP
// OP: error: amp-convert: the policy table has no op or kind 'linalg.matmull'; did you mean 'linalg.matmul'
// RUN: not narrowcast-opt %s -p 'amp-convert{dtype=f8}' 2>&1 | filecheck %s --check-prefix=DTYPE
// DTYPE: error: amp-convert: dtype must be f16 or bf16, not 'f8'

!m = tensor<2x2xf32>
!v = tensor<2xf32>

func.func @main(%x: !m) -> !m {
  %w = arith.constant dense<[[0.1, 0.2], [0.3, 0.4]]> : !m
  // F32-1: %first = scalar.dot {{.*}} : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  // F16-1: %first = scalar.dot {{.*}} : (tensor<2x2xf16>, tensor<2x2xf16>) -> tensor<2x2xf32>
  %first = scalar.dot %x, %w : (!m, !m) -> !m loc("enc/fc1")
  // F32-2: %second = scalar.dot {{.*}} : (tensor<2x2xf32>,
  // F16-2: %second = scalar.dot {{.*}} : (tensor<2x2xf16>,
  %second = scalar.dot %first, %w : (!m, !m) -> !m loc("enc/fc2")
  %called = func.call @last(%second, %w) : (!m, !m) -> !m
  return %called : !m
}

func.func private @last(%a: !m, %b: !m) -> !m {
  // F32-HEAD: %head = scalar.dot {{.*}} : (tensor<2x2xf32>,
  // F16-HEAD: %head = scalar.dot {{.*}} : (tensor<2x2xf16>,
  %head = scalar.dot %a, %b : (!m, !m) -> !m
  return %head : !m
}

// Elementwise ops that are made narrow round their results too. Reductions do not.
func.func @bold(%p: !m, %start: !v) -> (!v, !v) {
  %exp = linalg.exp ins(%p : !m) outs(%p : !m) -> !m
  %sum = scalar.elementwise "add" %exp, %p : (!m, !m) -> !m
  %rows = linalg.reduce { arith.addf } ins(%sum : !m) outs(%start : !v) dimensions = [1]
  %columns = scalar.reduce "sum" %p over [0] : (!m) -> !v
  return %rows, %columns : !v, !v
}
// BOLD-LABEL: @bold
// BOLD-NEXT:  %p_f16 = amp.cast %p to f16
// BOLD-NEXT:  %p_f16_f32 = amp.cast %p_f16 to f32
// BOLD-NEXT:  %exp = linalg.exp ins(%p_f16 : tensor<2x2xf16>)
// BOLD-NEXT:  %sum = scalar.elementwise "add" %exp, %p_f16 : {{.*}} -> tensor<2x2xf16>
// BOLD-NEXT:  %rows = linalg.generic {{.*}} ins(%sum : tensor<2x2xf16>) outs(%start : tensor<2xf32>)
// BOLD:       %columns = scalar.reduce "sum" %p_f16_f32

// RUN: narrowcast-opt %s -p amp-convert > %t
// RUN: filecheck %s --input-file %t
// RUN: narrowcast-opt %t -p amp-convert,infer-types | cmp %t -
// RUN: narrowcast-opt %s -p 'amp-convert{keep-ops="rnn.lstm"}' | filecheck %s --check-prefix=KEPT
// RUN: narrowcast-opt %t -p quant-convert 2>&1 > /dev/null | filecheck %s --check-prefix=INT8

// INT8: rnn.layer stays in float: int8 cannot take f16 weights (only f32)

!x = tensor<?x?x2xf32>
!state = tensor<1x?x1xf32>

// Only the matrices are narrow: data, bias, states and results stay in f32.
func.func @layer(%x: !x, %w: tensor<1x4x2xf32>, %b: tensor<1x8xf32>, %c: !state, %p: tensor<1x1x1xf32>) -> !state {
  %r = arith.constant dense<0.1> : tensor<1x4x1xf32>
  %y, %hn, %cn = rnn.layer(%x, %w, %r, bias = %b, initial_c = %c, projection = %p) <cell = "lstm", gate_order = "ifgo">
    : (!x, tensor<1x4x2xf32>, tensor<1x4x1xf32>, tensor<1x8xf32>, !state, tensor<1x1x1xf32>) -> (tensor<?x1x?x1xf32>, !state, !state)
  return %cn : !state
}
// CHECK:      %r = arith.constant {{.*}} : tensor<1x4x1xf16>
// CHECK-NEXT: rnn.layer(%x, %w_f16, %r, bias = %b, initial_c = %c, projection = %p_f16)
// CHECK-SAME: -> (tensor<?x1x?x1xf32>, tensor<1x?x1xf32>, tensor<1x?x1xf32>)

// A stack is split into layers, which parts its weights from its biases.
func.func @stack(%x: !x, %h: !state) -> tensor<?x?x1xf32> {
  %parameters = arith.constant dense<0.1> : tensor<20xf32>
  %y = rnn.lstm(%x, %parameters, %h, %h) <state_size = 1, num_layers = 1> : (!x, tensor<20xf32>, !state, !state) -> tensor<?x?x1xf32>
  return %y : tensor<?x?x1xf32>
}
// CHECK-LABEL: @stack
// CHECK-NEXT:  arith.constant {{.*}} : tensor<1x4x2xf16>
// CHECK-NEXT:  arith.constant {{.*}} : tensor<1x4x1xf16>
// CHECK-NEXT:  arith.constant {{.*}} : tensor<1x8xf32>
// CHECK-NEXT:  rnn.layer(%x,
// KEPT:        %y = rnn.lstm(%x, %parameters, %h, %h)

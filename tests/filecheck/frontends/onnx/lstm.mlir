// RUN: python %S/Inputs/assemble.py %S/Inputs/lstm.onnxtxt %t.onnx
// RUN: narrowcast import %t.onnx -o %t.mlir
// RUN: narrowcast-opt %t.mlir --print-debuginfo | filecheck %s

// The initializer w is no argument, and only the graph's outputs are results.
// CHECK:      func.func @main(%x: tensor<?x?x1xf32> {narrowcast.name = "x"}
// CHECK-SAME: %r: tensor<1x4x1xf32> {narrowcast.name = "r"}
// CHECK-SAME: -> (tensor<?x1x1xf32> {narrowcast.name = "cn"}, tensor<?x1x?x1xf32> {narrowcast.name = "plain"})
// CHECK-NEXT: %w = arith.constant

// Sigmoid takes no alpha, so the two that are given go to the others; beta has its default.
// CHECK-NEXT: %y, %hn, %cn = rnn.layer(%x, %w, %r, bias = %b, lengths = %lengths, initial_h = %h, initial_c = %c, peepholes = %p)
// CHECK-SAME: activations = ["sigmoid", "leaky_relu", "hard_sigmoid"]
// CHECK-SAME: alpha = array<f32: 0.000000e+00, 2.500000e-01, 1.250000e-01>
// CHECK-SAME: beta = array<f32: 0.000000e+00, 0.000000e+00, 5.000000e-01>
// CHECK-SAME: clip = 5.000000e-01 : f32, coupled, data_layout = "nti", direction = "reverse"
// CHECK-SAME: gate_order = "iofg", output_layout = "ntdh", state_layout = "ndh"
// CHECK-SAME: -> (tensor<?x?x1x1xf32>, tensor<?x1x1xf32>, tensor<?x1x1xf32>) loc("everything")

// The second node shares the constant. It has no name, so it goes by its output's.
// CHECK-NEXT: %plain, %{{.*}} = rnn.layer(%x, %w, %r) <cell = "lstm", gate_order = "iofg">
// CHECK-SAME: loc("plain")
// CHECK-NEXT: func.return %cn, %plain

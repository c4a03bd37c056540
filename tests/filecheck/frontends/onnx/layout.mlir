// RUN: python %S/Inputs/assemble.py %S/Inputs/layout.onnxtxt %t.onnx
// RUN: narrowcast import %t.onnx | filecheck %s

// CHECK:      func.func @main(%y: tensor<?x2x?x4xf32>
// CHECK:      %swapped = "linalg.transpose"(%y, {{.*}}permutation = array<i64: 0, 2, 1, 3>
// CHECK:      {narrowcast.aliases = {{\[}}["swapped", "swap#0"]]} {{.*}} loc("swap")

// Steps and batch keep their sizes, so this needs no check and no expansion.
// CHECK-NEXT: %joined = tensor.collapse_shape %swapped {{.*}} into tensor<?x?x8xf32> loc("join")
// CHECK-NOT:  cf.assert

// Identity leaves no op.
// CHECK:      %wide = tensor.expand_shape %joined {{.*}} into tensor<?x1x?x8xf32>

// Only the call can tell whether the squeezed axis has size 1.
// CHECK:      cf.assert %{{.*}}, "[?, ?, 8] cannot be reshaped to [?, 8]" loc("drop")
// CHECK-NEXT: tensor.collapse_shape %joined
// CHECK-NEXT: %single = tensor.cast %{{.*}} to tensor<?x8xf32>

// A constant is transposed at import.
// CHECK-NEXT: %folded = arith.constant {{.*}} dense<{{.*}}> : tensor<2x1xf32>
// CHECK-NEXT: func.return %joined, %wide, %single, %folded

// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=haswell},bufferize' | filecheck %s

func.func @arguments(%a: tensor<?x64xf32>, %b: tensor<64x?xf32>, %c: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<?x64xf32>, tensor<64x?xf32>) outs(%c : tensor<?x?xf32>) -> tensor<?x?xf32>
  return %d : tensor<?x?xf32>
}

// A few columns are copied, one row reads them where they lie, and all ways write to the result.
// CHECK-LABEL: func.func @arguments
// CHECK:       %[[RESULT:.*]] = machine.result
// CHECK:       scf.if
// CHECK:         %[[COLUMNS:.*]] = machine.alloc
// CHECK:         machine.reduce
// CHECK:           machine.read %[[COLUMNS]]
// CHECK:         machine.write %{{.*}}, %[[RESULT]]
// CHECK:       else
// CHECK:         scf.if
// CHECK-NOT:       machine.alloc
// CHECK:           machine.read %b
// CHECK:           math.fma
// CHECK:           machine.write %{{.*}}, %[[RESULT]]
// CHECK:         else
// CHECK:           machine.contract
// CHECK:           machine.write %{{.*}}, %[[RESULT]]
// CHECK-NOT:   machine.nest

func.func @constant(%a: tensor<?x2xf32>, %c: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %b = arith.constant dense<[[1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]]> : tensor<2x4xf32>
  %d = linalg.matmul ins(%a, %b : tensor<?x2xf32>, tensor<2x4xf32>) outs(%c : tensor<?x4xf32>) -> tensor<?x4xf32>
  return %d : tensor<?x4xf32>
}

// Constants are packed while compiling.
// CHECK-LABEL: func.func @constant
// CHECK-NOT:   scf.if
// CHECK:       machine.contract

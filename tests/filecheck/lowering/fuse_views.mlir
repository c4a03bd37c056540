// RUN: narrowcast-opt %s -p convert-to-nests,simplify,fuse-views | filecheck %s

func.func @slice(%x: tensor<4x8xf32>) -> tensor<4x3xf32> {
  %part = tensor.extract_slice %x[0, 5] [4, 3] [1, 1] : tensor<4x8xf32> to tensor<4x3xf32>
  %y = arith.negf %part : tensor<4x3xf32>
  return %y : tensor<4x3xf32>
}

// CHECK-LABEL: func.func @slice
// CHECK-NOT:   tensor.extract_slice
// CHECK:       machine.nest
// CHECK-NEXT:  (%[[I:[^:]*]]: index, %[[J:[^:]*]]: index):
// CHECK-NEXT:    %[[COLUMN:.*]] = arith.addi %[[J]],
// CHECK-NEXT:    machine.read %x[%[[I]], %[[COLUMN]] :

func.func @transpose(%x: tensor<4x3xf32>) -> tensor<3x4xf32> {
  %empty = tensor.empty() : tensor<3x4xf32>
  %turned = linalg.transpose ins(%x : tensor<4x3xf32>) outs(%empty : tensor<3x4xf32>) permutation = [1, 0]
  %y = arith.negf %turned : tensor<3x4xf32>
  return %y : tensor<3x4xf32>
}

// CHECK-LABEL: func.func @transpose
// CHECK:       machine.nest
// CHECK-NEXT:  (%[[ROW:[^:]*]]: index, %[[PLACE:[^:]*]]: index):
// CHECK-NEXT:    machine.read %x[%[[PLACE]], %[[ROW]] :
// CHECK-NEXT:    arith.negf

func.func @fill(%x: tensor<4xf32>, %s: f32) -> tensor<4xf32> {
  %filled = tensor.splat %s : tensor<4xf32>
  %y = arith.mulf %x, %filled : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @fill
// CHECK:       machine.nest
// CHECK-NOT:   machine.nest
// CHECK:         arith.mulf %{{.*}}, %s : f32

func.func @joined_axes(%x: tensor<4x3xf32>) -> tensor<12xf32> {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<4x3xf32> into tensor<12xf32>
  %y = arith.negf %flat : tensor<12xf32>
  return %y : tensor<12xf32>
}

// Reading through this one would take a division for each element.
// CHECK-LABEL: func.func @joined_axes
// CHECK:       %flat = tensor.collapse_shape %x
// CHECK:       machine.read %flat[

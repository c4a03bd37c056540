// RUN: narrowcast-opt %s -p convert-to-nests,simplify | filecheck %s

func.func @elementwise(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %c = arith.addf %a, %b : tensor<?xf32>
  return %c : tensor<?xf32>
}

// CHECK-LABEL: func.func @elementwise
// CHECK:       cf.assert {{.*}}convert_to_nests.mlir:4:{{.*}} the operands differ in shape"
// CHECK:       machine.nest[%{{.*}}] -> tensor<?xf32>
// CHECK-NEXT:  (%[[I:.*]]: index):
// CHECK-NEXT:    %[[A:.*]] = machine.read %a[%[[I]] : index]
// CHECK-NEXT:    %[[B:.*]] = machine.read %b[%[[I]] : index]
// CHECK-NEXT:    %[[SUM:.*]] = arith.addf %[[A]], %[[B]] : f32
// CHECK-NEXT:    machine.yield %[[SUM]]

func.func @matmul(%a: tensor<2x3xf32>, %b: tensor<3x5xf32>, %c: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x5xf32>) outs(%c : tensor<2x5xf32>) -> tensor<2x5xf32>
  return %d : tensor<2x5xf32>
}

// Static sizes need no check. The parallel loops make the nest, and the others a reduction in it.
// CHECK-LABEL: func.func @matmul
// CHECK-NOT:   cf.assert
// CHECK:       machine.nest[{{.*}}] -> tensor<2x5xf32>
// CHECK-NEXT:  (%[[M:[^:]*]]: index, %[[N:[^:]*]]: index):
// CHECK-NEXT:    %[[START:.*]] = machine.read %c[%[[M]], %[[N]] :
// CHECK-NEXT:    machine.reduce[%{{.*}}] from %[[START]] : f32
// CHECK-NEXT:    (%[[K:[^:]*]]: index, %{{.*}}: f32):
// CHECK-NEXT:      machine.read %a[%[[M]], %[[K]] :
// CHECK-NEXT:      machine.read %b[%[[K]], %[[N]] :

func.func @positions(%x: tensor<8xf32>, %i: index) -> (f32, tensor<2xf32>) {
  %element = tensor.extract %x[%i] : tensor<8xf32>
  %slice = tensor.extract_slice %x[%i] [2] [1] : tensor<8xf32> to tensor<2xf32>
  return %element, %slice : f32, tensor<2xf32>
}

// CHECK-LABEL: func.func @positions
// CHECK:       cf.assert {{.*}} index 0 is out of bounds"
// CHECK:       machine.read %x[%i : index]
// CHECK:       cf.assert {{.*}} the slice is out of bounds on axis 0"
// CHECK:       tensor.extract_slice

func.func @concat(%a: tensor<2xf32>, %b: tensor<3xf32>) -> tensor<5xf32> {
  %c = tensor.concat dim(0) %a, %b : (tensor<2xf32>, tensor<3xf32>) -> tensor<5xf32>
  return %c : tensor<5xf32>
}

// CHECK-LABEL: func.func @concat
// CHECK:       tensor.empty() : tensor<5xf32>
// CHECK-NEXT:  tensor.insert_slice{{.*}}%a
// CHECK-NEXT:  tensor.insert_slice{{.*}}%b
// CHECK-NEXT:  func.return

// RUN: narrowcast-opt %s -p convert-to-nests,simplify,fuse-views,fuse-nests | filecheck %s

func.func @diamond(%x: tensor<?xf32>) -> tensor<?xf32> {
  %top = math.sqrt %x : tensor<?xf32>
  %left = arith.negf %top : tensor<?xf32>
  %right = math.absf %top : tensor<?xf32>
  %y = arith.addf %left, %right : tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func.func @diamond
// CHECK:       machine.nest
// CHECK-NEXT:  index):
// CHECK-NEXT:    machine.read %x
// CHECK-NEXT:    %[[TOP:.*]] = math.sqrt
// CHECK-DAG:     arith.negf %[[TOP]]
// CHECK-DAG:     math.absf %[[TOP]]
// CHECK:         arith.addf
// CHECK-NOT:   machine.nest

func.func @epilogue(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %product = linalg.matmul ins(%a, %a : tensor<8x8xf32>, tensor<8x8xf32>) outs(%a : tensor<8x8xf32>) -> tensor<8x8xf32>
  %y = math.tanh %product : tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @epilogue
// CHECK:       machine.nest
// CHECK:         %[[SUM:.*]] = machine.reduce
// CHECK-NOT:   machine.nest
// CHECK:         math.tanh %[[SUM]]

func.func @repeated_work(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %costly = math.tanh %a : tensor<8x8xf32>
  %y = linalg.matmul ins(%costly, %a : tensor<8x8xf32>, tensor<8x8xf32>) outs(%a : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %y : tensor<8x8xf32>
}

// Fused, each tanh would be computed once for every column.
// CHECK-LABEL: func.func @repeated_work
// CHECK:       %[[COSTLY:.*]] = machine.nest
// CHECK:         math.tanh
// CHECK:       machine.nest
// CHECK:         machine.reduce
// CHECK:           machine.read %[[COSTLY]][

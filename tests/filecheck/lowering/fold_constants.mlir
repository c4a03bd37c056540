// RUN: narrowcast-opt %s -p convert-to-nests,simplify,fold-constants | filecheck %s

func.func @chain(%x: tensor<2xi32>) -> tensor<2xi32> {
  %k = arith.constant dense<[1, 2, 3, 4]> : tensor<4xi32>
  %squares = arith.muli %k, %k : tensor<4xi32>
  %odd = tensor.extract_slice %squares[1] [2] [2] : tensor<4xi32> to tensor<2xi32>
  %y = arith.addi %x, %odd : tensor<2xi32>
  return %y : tensor<2xi32>
}

// Only the last constant is left, and the work on the argument.
// CHECK-LABEL: func.func @chain
// CHECK-NOT:   tensor<4xi32>
// CHECK:       %[[ODD:.*]] = arith.constant dense<[4, 16]>
// CHECK:       machine.nest
// CHECK:         machine.read %x
// CHECK-NEXT:    machine.read %[[ODD]]

func.func @reduction() -> tensor<2x1xi32> {
  %a = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi32>
  %b = arith.constant dense<[[10], [1]]> : tensor<2x1xi32>
  %c = linalg.matmul ins(%a, %b : tensor<2x2xi32>, tensor<2x1xi32>) outs(%b : tensor<2x1xi32>) -> tensor<2x1xi32>
  return %c : tensor<2x1xi32>
}

// CHECK-LABEL: func.func @reduction
// CHECK-NEXT:  %[[C:.*]] = arith.constant dense<{{\[\[}}22], [35]]>
// CHECK-NEXT:  func.return %[[C]]

func.func @broadcast() -> tensor<1000x2xi32> {
  %k = arith.constant dense<[1, 2]> : tensor<2xi32>
  %empty = tensor.empty() : tensor<1000x2xi32>
  %wide = linalg.broadcast ins(%k : tensor<2xi32>) outs(%empty : tensor<1000x2xi32>) dimensions = [0]
  return %wide : tensor<1000x2xi32>
}

// Folding would inflate the constant.
// CHECK-LABEL: func.func @broadcast
// CHECK:       arith.constant dense<[1, 2]> : tensor<2xi32>
// CHECK:       machine.nest

func.func @doubling() -> tensor<1048576xi8> {
  %k = arith.constant dense<1> : tensor<131072xi8>
  %twice = tensor.concat dim(0) %k, %k : (tensor<131072xi8>, tensor<131072xi8>) -> tensor<262144xi8>
  %four = tensor.concat dim(0) %twice, %twice : (tensor<262144xi8>, tensor<262144xi8>) -> tensor<524288xi8>
  %eight = tensor.concat dim(0) %four, %four : (tensor<524288xi8>, tensor<524288xi8>) -> tensor<1048576xi8>
  return %eight : tensor<1048576xi8>
}

// Each step is modest, but together they would fill the memory.
// CHECK-LABEL: func.func @doubling
// CHECK-NOT:   arith.constant {{.*}} : tensor<1048576xi8>
// CHECK:       arith.constant {{.*}} : tensor<524288xi8>
// CHECK-NOT:   arith.constant {{.*}} : tensor<1048576xi8>

// RUN: narrowcast-opt %s -p convert-to-nests,simplify,block-reductions | filecheck %s

func.func @columns(%x: tensor<100x512xf32>, %start: tensor<512xf32>) -> tensor<512xf32> {
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<100x512xf32>) outs(%start : tensor<512xf32>) dimensions = [0]
  return %sums : tensor<512xf32>
}

// CHECK-LABEL: @columns
// CHECK:       %[[EIGHT:.*]] = arith.constant 8 : index
// CHECK:       scf.for {{.*}} step %[[EIGHT]] iter_args(%[[PARTIAL:.*]] = %{{.*}}) -> (tensor<512xf32>)
// CHECK:         %[[COUNT:.*]] = arith.minsi %{{.*}}, %[[EIGHT]]
// CHECK:         machine.nest
// CHECK:           %[[SO_FAR:.*]] = machine.read %[[PARTIAL]]
// CHECK:           machine.reduce[%[[COUNT]]] from %[[SO_FAR]]

func.func @tall(%x: tensor<3000x40xf32>, %start: tensor<40xf32>) -> tensor<40xf32> {
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<3000x40xf32>) outs(%start : tensor<40xf32>) dimensions = [0]
  return %sums : tensor<40xf32>
}

// CHECK-LABEL: @tall
// CHECK:       scf.for

// Rows are read in order as it is, and few columns stay cached.
func.func @others(%x: tensor<512x512xf32>, %start: tensor<512xf32>, %y: tensor<512x9xf32>, %few: tensor<9xf32>) -> (tensor<512xf32>, tensor<9xf32>) {
  %a = linalg.reduce { arith.addf } ins(%x : tensor<512x512xf32>) outs(%start : tensor<512xf32>) dimensions = [1]
  %b = linalg.reduce { arith.addf } ins(%y : tensor<512x9xf32>) outs(%few : tensor<9xf32>) dimensions = [0]
  return %a, %b : tensor<512xf32>, tensor<9xf32>
}

// CHECK-LABEL: @others
// CHECK-NOT:   scf.for

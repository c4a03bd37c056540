// RUN: narrowcast-opt %s -p convert-to-nests,simplify,bufferize,join-loops | filecheck %s

func.func @dense(%x: tensor<5x3xf32>) -> tensor<5x3xf32> {
  %y = arith.negf %x : tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}

// CHECK-LABEL: func.func @dense
// CHECK-DAG:   %[[ALL:.*]] = arith.constant 15 : index
// CHECK-DAG:   %[[ONE:.*]] = arith.constant 1 : index
// CHECK:       machine.nest[%[[ONE]], %[[ALL]]]
// CHECK-NEXT:  (%{{[^:]*}}: index, %[[I:[^:]*]]: index):
// CHECK-NEXT:    machine.read %x[%[[I]] :

func.func @gaps(%x: tensor<5x4xf32>) -> tensor<5x3xf32> {
  %part = tensor.extract_slice %x[0, 0] [5, 3] [1, 1] : tensor<5x4xf32> to tensor<5x3xf32>
  %y = arith.negf %part : tensor<5x3xf32>
  return %y : tensor<5x3xf32>
}

// CHECK-LABEL: func.func @gaps
// CHECK-DAG:   %[[ROWS:.*]] = arith.constant 5 : index
// CHECK-DAG:   %[[COLUMNS:.*]] = arith.constant 3 : index
// CHECK:       machine.nest[%[[ROWS]], %[[COLUMNS]]]

// The rows of the two arguments have been checked to be equally long.
func.func @checked(%x: tensor<?x?xf32>, %y: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %z = arith.addf %x, %y : tensor<?x?xf32>
  return %z : tensor<?x?xf32>
}

// CHECK-LABEL: func.func @checked
// CHECK:       machine.nest
// CHECK-NEXT:  (%{{[^:]*}}: index, %[[I:[^:]*]]: index):
// CHECK-NEXT:    machine.read %x[%[[I]] :
// CHECK-NEXT:    machine.read %y[%[[I]] :

func.func @chosen(%x: tensor<?x?xf32>, %rows: index, %a: index, %b: index, %is_a: i1) -> tensor<?x?xf32> {
  %columns = arith.select %is_a, %a, %b : index
  %part = tensor.extract_slice %x[0, 0] [%rows, %columns] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
  %y = arith.negf %part : tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// Whether there are gaps shows only at run time, and then decides the sizes of the one nest.
// CHECK-LABEL: func.func @chosen
// CHECK:       machine.result 0[%[[ROWS:.*]], %columns]
// CHECK:       %[[LENGTH:.*]] = arith.select %[[JOINS:.*]], %{{.*}}, %columns
// CHECK-NEXT:  %[[COUNT:.*]] = arith.select %[[JOINS]], %{{.*}}, %[[ROWS]]
// CHECK-NEXT:  machine.nest[%[[COUNT]], %[[LENGTH]]]
// CHECK-NOT:   machine.nest

// RUN: narrowcast-opt %s -p convert-to-nests,simplify,bufferize | filecheck %s

func.func @result(%x: tensor<?xf32> {narrowcast.name = "input"}) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// The nest writes straight into the result.
// CHECK-LABEL: func.func @result
// CHECK-SAME:  (%x: memref<?xf32> {narrowcast.name = "input"}) {
// CHECK:       %[[N:.*]] = memref.dim %x
// CHECK:       %[[OUT:.*]] = machine.result 0[%[[N]]]
// CHECK-NEXT:  machine.nest[%[[N]]] {
// CHECK:         machine.write %{{.*}}, %[[OUT]][
// CHECK-NOT:   machine.nest
// CHECK:       func.return{{$}}

func.func @updates(%x: tensor<4xf32>, %v: f32) -> tensor<4xf32> {
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %y = tensor.insert %v into %x[%one] : tensor<4xf32>
  %z = tensor.insert %v into %y[%two] : tensor<4xf32>
  return %z : tensor<4xf32>
}

// An argument is never written, so it is copied once. Both updates are made in that copy.
// CHECK-LABEL: func.func @updates
// CHECK-SAME:  %v: memref<f32>
// CHECK:       %[[COPY:.*]] = machine.result 0
// CHECK-NEXT:  machine.nest
// CHECK:         machine.read %x
// CHECK:       }
// CHECK-NEXT:  machine.write %{{.*}}, %[[COPY]][%one :
// CHECK-NEXT:  machine.write %{{.*}}, %[[COPY]][%two :
// CHECK-NEXT:  func.return

func.func @still_needed(%x: tensor<4xf32>, %v: f32) -> (tensor<4xf32>, tensor<4xf32>) {
  %one = arith.constant 1 : index
  %old = arith.negf %x : tensor<4xf32>
  %new = tensor.insert %v into %old[%one] : tensor<4xf32>
  return %old, %new : tensor<4xf32>, tensor<4xf32>
}

// CHECK-LABEL: func.func @still_needed
// CHECK:       %[[OLD:.*]] = machine.result 0
// CHECK:       %[[NEW:.*]] = machine.result 1
// CHECK:         machine.read %[[OLD]][
// CHECK:       machine.write %{{.*}}, %[[NEW]][%one :

func.func @state(%x: tensor<4xf32>, %n: index) -> tensor<4xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %k = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %last = scf.for %i = %zero to %n step %one iter_args(%state = %x) -> tensor<4xf32> {
    %next = arith.mulf %state, %k : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %last : tensor<4xf32>
}

// A loop's state is updated in place.
// CHECK-LABEL: func.func @state
// CHECK:       %[[K:.*]] = machine.data
// CHECK:       %[[STATE:.*]] = machine.result 0
// CHECK:       scf.for {{.*}} step %one {
// CHECK-NEXT:    machine.nest
// CHECK-NEXT:    index):
// CHECK-NEXT:      machine.read %[[STATE]][
// CHECK-NEXT:      machine.read %[[K]][
// CHECK-NEXT:      arith.mulf
// CHECK-NEXT:      machine.write %{{.*}}, %[[STATE]][
// CHECK-NOT:   machine.nest

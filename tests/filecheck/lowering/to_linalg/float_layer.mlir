// RUN: narrowcast-opt %s -p convert-to-linalg | filecheck %s
// RUN: narrowcast-opt %s -p convert-to-linalg --print-debuginfo | filecheck %s --check-prefix PLACE

func.func @no_output(%x: tensor<2x?x3xf32>, %w: tensor<2x20x3xf32>, %r: tensor<2x20x5xf32>, %lengths: tensor<2xi32>) -> tensor<2x2x5xf32> {
  %0, %1, %2 = rnn.layer(%x, %w, %r, lengths = %lengths) <cell = "lstm", gate_order = "iofg", direction = "bidirectional", data_layout = "nti">
    : (tensor<2x?x3xf32>, tensor<2x20x3xf32>, tensor<2x20x5xf32>, tensor<2xi32>)
    -> (tensor<?x2x2x5xf32>, tensor<2x2x5xf32>, tensor<2x2x5xf32>) loc("model.py":7:9)
  return %1 : tensor<2x2x5xf32>
}

// CHECK-LABEL: func.func @no_output
// CHECK:       arith.maxui
// CHECK:       cf.assert %{{.*}}, "rnn.layer: lengths must be from 0 to the number of steps in data"
// CHECK-NOT:   tensor<?x2x2x5xf32>
// One loop takes both directions.
// CHECK:       scf.for %[[DIRECTION:[0-9]+]] = {{.*}} -> (tensor<2x2x5xf32>) {
// CHECK-NEXT:  tensor.extract_slice %w[%[[DIRECTION]], 0, 0] [1, 20, 3]
// With two samples a chunk is 48 steps. It is transposed, and y is not carried.
// CHECK:       %[[CHUNK:.*]] = arith.constant 48 : index
// CHECK-NEXT:  scf.for {{.*}} step %[[CHUNK]] {{.*}} -> (tensor<2x5xf32>, tensor<2x5xf32>) {
// CHECK:         linalg.generic {{.*}} ins(%{{.*}} : tensor<2x?x3xf32>) outs(%{{.*}} : tensor<?x2x3xf32>)
// CHECK:         %gx = linalg.generic {{.*}} : tensor<?x3xf32>, tensor<20x3xf32>)
// CHECK:           arith.mulf {{.*}} fastmath<contract>
// CHECK-NEXT:      arith.addf {{.*}} fastmath<contract>
// CHECK:         scf.for
// CHECK-COUNT-5:   math.tanh %{{[0-9]+}} : f32
// CHECK:           arith.select
// CHECK-NOT:   {{scf.for|cf.assert}}

// PLACE: cf.assert {{.*}} loc("model.py":7:9)
// PLACE: math.tanh {{.*}} loc("model.py":7:9)
// PLACE: tensor.insert_slice {{.*}} loc("model.py":7:9)

func.func @unused(%x: tensor<4x2x3xf32>, %w: tensor<1x20x3xf32>, %r: tensor<1x20x5xf32>) {
  %0, %1, %2 = rnn.layer(%x, %w, %r) <cell = "lstm", gate_order = "iofg">
    : (tensor<4x2x3xf32>, tensor<1x20x3xf32>, tensor<1x20x5xf32>)
    -> (tensor<4x1x2x5xf32>, tensor<1x2x5xf32>, tensor<1x2x5xf32>)
  return
}

// CHECK-LABEL: func.func @unused
// CHECK-NEXT:  func.return

// A size that only a result's type gives is checked as well.
func.func @stated(%x: tensor<?x2x3xf32>, %w: tensor<1x20x3xf32>, %r: tensor<1x20x5xf32>) -> tensor<4x1x?x5xf32> {
  %0, %1, %2 = rnn.layer(%x, %w, %r) <cell = "lstm", gate_order = "iofg">
    : (tensor<?x2x3xf32>, tensor<1x20x3xf32>, tensor<1x20x5xf32>)
    -> (tensor<4x1x?x5xf32>, tensor<1x2x5xf32>, tensor<1x2x5xf32>)
  return %0 : tensor<4x1x?x5xf32>
}

// CHECK-LABEL: func.func @stated
// CHECK:       cf.assert %{{.*}}, "rnn.layer: axis 0 of data must be 4"
// CHECK-NEXT:  tensor.cast %x : tensor<?x2x3xf32> to tensor<4x2x3xf32>
// CHECK:       tensor.cast %{{.*}} : tensor<4x1x2x5xf32> to tensor<4x1x?x5xf32>
// CHECK-NEXT:  func.return

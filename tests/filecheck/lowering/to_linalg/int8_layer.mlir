// RUN: narrowcast-opt %s -p convert-to-linalg | filecheck %s

func.func @main(%x: tensor<?x?x3xf32>, %w: tensor<1x20x3xi8>, %r: tensor<1x20x5xi8>, %steps: tensor<1x20xf32>, %b: tensor<1x40xf32>, %h0: tensor<1x?x5xf32>) -> (tensor<?x1x?x5xf32>, tensor<1x?x5xf32>) {
  %0, %1, %2 = quant.quantize_asym(%x) : (tensor<?x?x3xf32>) -> (tensor<?x?x3xui8>, tensor<?x?xf32>, tensor<?x?xf32>)
  %3, %4, %5 = quant.layer(%0, %1, %2, %w, %steps, %r, %steps, bias = %b, initial_h = %h0) <cell = "lstm", gate_order = "iofg">
    : (tensor<?x?x3xui8>, tensor<?x?xf32>, tensor<?x?xf32>, tensor<1x20x3xi8>, tensor<1x20xf32>, tensor<1x20x5xi8>, tensor<1x20xf32>, tensor<1x40xf32>, tensor<1x?x5xf32>)
    -> (tensor<?x1x?x5xf32>, tensor<1x?x5xf32>, tensor<1x?x5xf32>)
  return %3, %4 : tensor<?x1x?x5xf32>, tensor<1x?x5xf32>
}

// The checks come first, and the data is not quantized as a whole.
// CHECK-LABEL: func.func @main
// CHECK-NOT:   linalg.
// CHECK:       %[[T:.*]] = tensor.dim %x
// CHECK:       %[[N:.*]] = tensor.dim %x
// CHECK:       cf.assert %{{.*}}, "quant.layer: axis 1 of initial_h must equal the batch of data"
// CHECK-NOT:   linalg.
// CHECK:       arith.constant 96 : index

// What depends on the weights alone stays outside the loops; only the candidate is not halved.
// CHECK:       arith.constant dense<[{{(5.000000e-01, ){15}1.000000e}}+00{{(, 1.000000e.00)+}}]>
// CHECK:       %row_sums = linalg.generic
// CHECK:       %[[ROWS:.*]] = tensor.collapse_shape %x {{.*}} into tensor<?x3xf32>
// CHECK-NEXT:  tensor.empty(%[[T]], %[[N]]) : tensor<?x1x?x5xf32>

// CHECK:       scf.for {{.*}} -> (tensor<?x5xf32>, tensor<?x5xf32>, tensor<?x1x?x5xf32>)
// CHECK:         %[[CHUNK:.*]] = tensor.extract_slice %[[ROWS]]
// CHECK:         linalg.generic {{.*}} ["parallel", "reduction"]} ins(%[[CHUNK]] :
// CHECK:           arith.minnumf
// CHECK-NEXT:      arith.maxnumf
// CHECK:         %scale, %shift, %step = linalg.generic
// CHECK:         %q = linalg.generic {{.*}} ins(%[[CHUNK]], %scale, %shift :
// CHECK-NOT:       fastmath
// CHECK:           math.roundeven
// CHECK-NEXT:      arith.fptoui
// CHECK:         linalg.generic {{.*}} ins(%q, %{{.*}} : tensor<?x3xi8>, tensor<20x3xi8>) outs(%{{.*}} : tensor<?x20xi32>)
// CHECK:           arith.extui
// CHECK-NEXT:      arith.extsi
// CHECK-NEXT:      arith.muli
// CHECK-NEXT:      arith.addi
// CHECK:         %gx = linalg.generic {{.*}} %shift, %{{.*}}, %step,
// CHECK:         tensor.expand_shape %gx {{.*}} into tensor<?x4x5xf32>

// CHECK:         scf.for {{.*}} iter_args(%h = %{{.*}}, %c = %{{.*}}, %y = %{{.*}})
// CHECK:           %peak = linalg.generic {{.*}} ins(%h : tensor<?x5xf32>)
// CHECK:             arith.maxsi
// CHECK:           %hq = linalg.generic
// CHECK:             arith.maxnumf
// CHECK-NEXT:        math.roundeven
// CHECK-NEXT:        arith.fptosi
// CHECK:           %gh = linalg.generic {{.*}} ins(%hq, %{{.*}} : tensor<?x5xi8>, tensor<4x5x5xi8>) outs(%{{.*}} : tensor<?x4x5xi32>)
// CHECK:           %[[OLD:.*]] = tensor.extract_slice %y
// CHECK-NEXT:      linalg.generic {{.*}} -> (d0, 3, d1)>{{.*}} outs(%h, %c, %[[OLD]] :
// CHECK-COUNT-5:     math.tanh %{{.*}} fastmath<afn>
// CHECK-NOT:       linalg.generic
// CHECK:           tensor.insert_slice %{{.*}} into %y
// CHECK-NEXT:      scf.yield

// The final c has no use, so only h is stored.
// CHECK:       tensor.insert_slice %{{.*}} : tensor<?x5xf32> into tensor<1x?x5xf32>
// CHECK-NEXT:  func.return

// RUN: narrowcast-opt %s -p convert-to-linalg | filecheck %s

func.func @data(%x: tensor<?x4xf32>) -> (tensor<?x4xui8>, tensor<1xf32>) {
  %0, %1, %2 = quant.quantize_asym(%x) : (tensor<?x4xf32>) -> (tensor<?x4xui8>, tensor<1xf32>, tensor<1xf32>)
  return %0, %1 : tensor<?x4xui8>, tensor<1xf32>
}

// CHECK-LABEL: func.func @data
// CHECK-SAME:  -> (tensor<?x4xi8> {narrowcast.unsigned}, tensor<1xf32>)
// CHECK:       tensor.collapse_shape %x {{.*}} into tensor<?xf32>
// CHECK:       linalg.generic {{.*}} ["reduction"]} {{.*}} : tensor<f32>, tensor<f32>, tensor<f32>)
// CHECK:       %scale, %shift, %step = linalg.generic
// CHECK:       %q = linalg.generic {{.*}} ins(%x, %scale, %shift :
// CHECK:       %[[NUMBER:.*]] = tensor.extract %scale[]
// CHECK:       %[[SCALE:.*]] = linalg.fill ins(%[[NUMBER]] : f32) {{.*}} -> tensor<1xf32>
// CHECK:       func.return %q, %[[SCALE]]

func.func @weights(%w: tensor<2x3x4xf32>) -> (tensor<2x3x4xi8>, tensor<2x3xf32>) {
  %0, %1 = quant.quantize_weights(%w) : (tensor<2x3x4xf32>) -> (tensor<2x3x4xi8>, tensor<2x3xf32>)
  return %0, %1 : tensor<2x3x4xi8>, tensor<2x3xf32>
}

// CHECK-LABEL: func.func @weights
// CHECK:       %peak = linalg.generic {{.*}} ["parallel", "parallel", "reduction"]} ins(%w :
// CHECK:       %[[STEPS:.*]] = linalg.generic {{.*}} ins(%peak :
// CHECK:       %[[Q:.*]] = linalg.generic {{.*}} ins(%w, %[[STEPS]] :
// CHECK:       func.return %[[Q]], %[[STEPS]]

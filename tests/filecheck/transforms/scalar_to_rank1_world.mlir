// RUN: narrowcast-opt %s -p scalar-to-rank1 | filecheck %s

// CHECK-LABEL: @main(%x: tensor<f32>) -> (tensor<f32>, tensor<?xf32>)
func.func @main(%x: tensor<f32>) -> (tensor<f32>, tensor<?xf32>) {
  // CHECK:      %rank = scalar.world.rank : tensor<1xi64>
  %rank = scalar.world.rank : tensor<i64>
  // CHECK-NEXT: %sum = scalar.world.all_reduce "sum" %{{.*}} : (tensor<1xf32>) -> tensor<1xf32>
  %sum = scalar.world.all_reduce "sum" %x : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %all = scalar.world.all_gather %sum : (tensor<1xf32>) -> tensor<?xf32>
  %all = scalar.world.all_gather %sum : (tensor<f32>) -> tensor<?xf32>
  // CHECK-NEXT: scalar.world.send %sum to %rank : tensor<1xf32>, tensor<1xi64>
  scalar.world.send %sum to %rank : tensor<f32>, tensor<i64>
  // CHECK-NEXT: %got = scalar.world.receive from %rank : (tensor<1xi64>) -> tensor<1xf32>
  %got = scalar.world.receive from %rank : (tensor<i64>) -> tensor<f32>
  // CHECK-NEXT: tensor.collapse_shape %got []
  return %got, %all : tensor<f32>, tensor<?xf32>
}

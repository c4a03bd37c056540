// RUN: narrowcast-opt %s -p amp-convert | filecheck %s

// What travels keeps its dtype, even between two casts. The other rank may run other code.
// CHECK:      %same = scalar.world.broadcast %x root 0 : (tensor<4x4xf32>) -> tensor<4x4xf32>
// CHECK:      scalar.world.send %x to %peer : tensor<4x4xf32>, tensor<i32>
// CHECK:      %got = scalar.world.receive from %peer : (tensor<i32>) -> tensor<4x4xf32>
// CHECK:      scalar.dot {{.*}} : (tensor<4x4xf16>, tensor<4x4xf16>) -> tensor<4x4xf32>
// CHECK-NEXT: scalar.world.all_reduce "sum" %y : (tensor<4x4xf32>) -> tensor<4x4xf32>
func.func @main(%x: tensor<4x4xf32>, %peer: tensor<i32>) -> tensor<4x4xf32> {
  %same = scalar.world.broadcast %x root 0 : (tensor<4x4xf32>) -> tensor<4x4xf32>
  scalar.world.send %x to %peer : tensor<4x4xf32>, tensor<i32>
  %got = scalar.world.receive from %peer : (tensor<i32>) -> tensor<4x4xf32>
  %y = scalar.dot %same, %got : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %sum = scalar.world.all_reduce "sum" %y : (tensor<4x4xf32>) -> tensor<4x4xf32>
  return %sum : tensor<4x4xf32>
}

// RUN: narrowcast-opt %s -p infer-types | filecheck %s

!open = tensor<*x!amp.unknown>

// CHECK-LABEL: @forward
func.func @forward(%s: tensor<f16>, %m: tensor<4x3xi1>) {
  // CHECK-NEXT: scalar.world.rank : tensor<i64>
  %rank = scalar.world.rank : !open
  // CHECK-NEXT: all_reduce {{.*}} -> tensor<f16>
  %a = scalar.world.all_reduce "min" %s : (tensor<f16>) -> !open
  // CHECK-NEXT: reduce {{.*}} -> tensor<f16>
  %b = scalar.world.reduce "sum" %s root 0 : (tensor<f16>) -> !open
  // CHECK-NEXT: broadcast {{.*}} -> tensor<f16>
  %c = scalar.world.broadcast %s root 0 : (tensor<f16>) -> !open
  // CHECK-NEXT: all_gather {{.*}} -> tensor<?xf16>
  %d = scalar.world.all_gather %s : (tensor<f16>) -> !open
  // CHECK-NEXT: all_to_all {{.*}} -> tensor<1xf16>
  %e = scalar.world.all_to_all %s : (tensor<f16>) -> !open
  // CHECK-NEXT: gather {{.*}} -> tensor<?x3xi1>
  %f = scalar.world.gather %m root 0 : (tensor<4x3xi1>) -> !open
  // CHECK-NEXT: scatter {{.*}} -> tensor<?x3xi1>
  %g = scalar.world.scatter %m root 0 : (tensor<4x3xi1>) -> !open
  // CHECK-NEXT: reduce_scatter {{.*}} -> tensor<?x3xi1>
  %h = scalar.world.reduce_scatter "max" %m : (tensor<4x3xi1>) -> !open
  return
}

// A gathered vector may come from a scalar or a vector, so %z keeps its unknown rank.
// CHECK-LABEL: @backward(%x: tensor<f32>, %y: tensor<?x3xf32>, %z: tensor<*xf32>, %peer: tensor<i32>)
func.func @backward(%x: !open, %y: !open, %z: !open, %peer: tensor<i32>) {
  %a = scalar.world.all_reduce "sum" %x : (!open) -> tensor<f32>
  %b = scalar.world.all_gather %y : (!open) -> tensor<8x3xf32>
  %c = scalar.world.all_gather %z : (!open) -> tensor<2xf32>
  // CHECK: receive from %peer : (tensor<i32>) -> tensor<bf16>
  %d = scalar.world.receive from %peer : (tensor<i32>) -> !open
  %e = scalar.copy %d : (!open) -> tensor<bf16>
  return
}

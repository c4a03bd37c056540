// RUN: narrowcast-opt %s -p convert-to-linalg | filecheck %s

// CHECK-LABEL: @main
func.func @main(%s: tensor<f32>, %m: tensor<4x3xui8>, %peer: tensor<i32>) {
  // Like calls share a declaration, whose name is one that is free.
  // CHECK-NEXT: %a = func.call @world.all_reduce.sum.1(%s) : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %b = func.call @world.all_reduce.sum.1(%a)
  %a = scalar.world.all_reduce "sum" %s : (tensor<f32>) -> tensor<f32>
  %b = scalar.world.all_reduce "sum" %a : (tensor<f32>) -> tensor<f32>

  // CHECK-NEXT: %[[ROOT:.*]] = arith.constant dense<1> : tensor<i64>
  // CHECK-NEXT: func.call @world.size() : () -> tensor<i64>
  // CHECK:      %[[ROWS:.*]] = arith.muli
  // CHECK-NEXT: %c = func.call @world.gather(%m, %[[ROOT]], %[[ROWS]])
  %c = scalar.world.gather %m root 1 : (tensor<4x3xui8>) -> tensor<?x3xui8>

  // CHECK-NEXT: %d = func.call @world.reduce_scatter.max(%m) : (tensor<4x3xi8>) -> tensor<2x3xi8>
  %d = scalar.world.reduce_scatter "max" %m : (tensor<4x3xui8>) -> tensor<2x3xui8>

  // CHECK-NEXT: func.call @world.send(%s, %peer) : (tensor<f32>, tensor<i32>) -> ()
  scalar.world.send %s to %peer : tensor<f32>, tensor<i32>

  // CHECK:      func.call @world.incoming_size(%peer, %{{.*}})
  // CHECK:      %[[SIZE:.*]] = arith.index_cast
  // CHECK-NEXT: %e = func.call @world.receive(%peer, %[[SIZE]]) : (tensor<i32>, index) -> tensor<2x?xf16>
  %e = scalar.world.receive from %peer : (tensor<i32>) -> tensor<2x?xf16>
  return
}

// CHECK: func.func private @world.all_reduce.sum(i1) -> (){{$}}
func.func private @world.all_reduce.sum(i1)

// CHECK-NEXT: func.func private @world.all_reduce.sum.1(tensor<f32>) -> tensor<f32> attributes {narrowcast.service = "all_reduce.sum"}
// CHECK:      "world.reduce_scatter.max", {{.*}} arg_attrs = [{narrowcast.unsigned}], res_attrs = [{narrowcast.unsigned}]
// CHECK-NEXT: narrowcast.service = "reduce_scatter.max"

// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | narrowcast-opt | filecheck %s

// They are effects, so none goes, though no result is used and the first two are alike.
// RUN: narrowcast-opt %s -p canonicalize,cse,dce | filecheck %s

func.func @ops(%s: tensor<f32>, %m: tensor<4x3xbf16>, %peer: tensor<ui8>) {
  // CHECK: %sum = scalar.world.all_reduce "sum" %s : (tensor<f32>) -> tensor<f32>
  %sum = scalar.world.all_reduce "sum" %s : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %again = scalar.world.all_reduce "sum" %s : (tensor<f32>) -> tensor<f32>
  %again = scalar.world.all_reduce "sum" %s : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %rank = scalar.world.rank : tensor<i64>
  %rank = scalar.world.rank : tensor<i64>
  // CHECK-NEXT: %size = scalar.world.size {note} : tensor<i64>
  %size = scalar.world.size {note} : tensor<i64>
  // CHECK-NEXT: %most = scalar.world.reduce "max" %s root 1 : (tensor<f32>) -> tensor<f32>
  %most = scalar.world.reduce "max" %s root 1 : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %same = scalar.world.broadcast %s root 0 : (tensor<f32>) -> tensor<f32>
  %same = scalar.world.broadcast %s root 0 : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: %all = scalar.world.all_gather %s : (tensor<f32>) -> tensor<?xf32>
  %all = scalar.world.all_gather %s : (tensor<f32>) -> tensor<?xf32>
  // CHECK-NEXT: %rows = scalar.world.gather %m root 0 : (tensor<4x3xbf16>) -> tensor<8x3xbf16>
  %rows = scalar.world.gather %m root 0 : (tensor<4x3xbf16>) -> tensor<8x3xbf16>
  // CHECK-NEXT: %part = scalar.world.scatter %m root 0 : (tensor<4x3xbf16>) -> tensor<?x3xbf16>
  %part = scalar.world.scatter %m root 0 : (tensor<4x3xbf16>) -> tensor<?x3xbf16>
  // CHECK-NEXT: %least = scalar.world.reduce_scatter "min" %m : (tensor<4x3xbf16>) -> tensor<2x3xbf16>
  %least = scalar.world.reduce_scatter "min" %m : (tensor<4x3xbf16>) -> tensor<2x3xbf16>
  // CHECK-NEXT: %dealt = scalar.world.all_to_all %m : (tensor<4x3xbf16>) -> tensor<4x3xbf16>
  %dealt = scalar.world.all_to_all %m : (tensor<4x3xbf16>) -> tensor<4x3xbf16>
  // CHECK-NEXT: scalar.world.send %s to %peer : tensor<f32>, tensor<ui8>
  scalar.world.send %s to %peer : tensor<f32>, tensor<ui8>
  // CHECK-NEXT: %got = scalar.world.receive from %peer : (tensor<ui8>) -> tensor<f32>
  %got = scalar.world.receive from %peer : (tensor<ui8>) -> tensor<f32>
  return
}

// CHECK-LABEL: @constant_in_regions
// CHECK:       scf.for
// CHECK-NEXT:    scalar.world.all_reduce "max" %one
// CHECK-NEXT:    scf.if
// CHECK-NEXT:      scalar.world.broadcast %one
func.func @constant_in_regions(%n: index, %go: i1) {
  %one = arith.constant dense<1> : tensor<i32>
  %zero = arith.constant 0 : index
  %step = arith.constant 1 : index
  scf.for %i = %zero to %n step %step {
    %a = scalar.world.all_reduce "max" %one : (tensor<i32>) -> tensor<i32>
    scf.if %go {
      %b = scalar.world.broadcast %one root 0 : (tensor<i32>) -> tensor<i32>
    }
  }
  return
}

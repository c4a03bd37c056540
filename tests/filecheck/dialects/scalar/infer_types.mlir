// RUN: narrowcast-opt %s -p infer-types | filecheck %s

!t = tensor<*x!amp.unknown>

// CHECK-LABEL: @forward
func.func @forward(%s: tensor<f32>, %m: tensor<?x3xf32>, %h: tensor<3xf16>, %i: tensor<i32>, %to: tensor<2xi64>) {
  // CHECK-NEXT: "add" {{.*}} -> tensor<f32>
  %sum = scalar.elementwise "add" %s, %s : (tensor<f32>, tensor<f32>) -> !t
  // CHECK-NEXT: "lt" {{.*}} -> tensor<?x3xi1>
  %less = scalar.elementwise "lt" %sum, %m : (!t, tensor<?x3xf32>) -> !t
  // CHECK-NEXT: scalar.convert {{.*}} -> tensor<?x3xui8>
  %bytes = scalar.convert %less to ui8 : (!t) -> !t
  // CHECK-NEXT: scalar.reduce {{.*}} -> tensor<3xui8>
  %columns = scalar.reduce "sum" %bytes over [0] : (!t) -> !t
  // CHECK-NEXT: scalar.reduce_to {{.*}} -> tensor<ui8>
  %most = scalar.reduce_to "max" %columns to [] : (!t) -> !t
  // CHECK-NEXT: scalar.add_axis {{.*}} -> tensor<1x1xui8>
  %more = scalar.add_axis %most at [0, 1] : (!t) -> !t
  // CHECK-NEXT: scalar.remove_axis {{.*}} -> tensor<1xui8>
  %fewer = scalar.remove_axis %more at [0] : (!t) -> !t
  // CHECK-NEXT: scalar.dot {{.*}} -> tensor<f16>
  %dot = scalar.dot %h, %h : (tensor<3xf16>, tensor<3xf16>) -> !t
  // CHECK-NEXT: scalar.broadcast {{.*}} -> tensor<?x3xf16>
  %rows = scalar.broadcast %h to %to : (tensor<3xf16>, tensor<2xi64>) -> !t
  // CHECK-NEXT: scalar.reshape {{.*}} -> tensor<1x3xf16>
  %row = scalar.reshape %h to [1, -1] : (tensor<3xf16>) -> !t
  // CHECK-NEXT: scalar.subtensor {{.*}} -> tensor<2xf16>
  %part = scalar.subtensor %rows[%i, ::2] : (!t, tensor<i32>) -> !t
  // CHECK-NEXT: scalar.unpack {{.*}} -> (tensor<f16>, tensor<1xf16>)
  %a, %b = scalar.unpack %part at [0, 1] as [[], [1]] : (!t) -> (!t, !t)
  // CHECK-NEXT: scalar.check_non_finite {{.*}} -> (tensor<1xf16>, tensor<i32>)
  %scaled, %flag = scalar.check_non_finite %b times %s : (!t, tensor<f32>) -> (!t, !t)
  // CHECK-NEXT: scalar.copy {{.*}} -> tensor<f16>
  %copy = scalar.copy %a : (!t) -> !t
  // CHECK-NEXT: scalar.shape_of {{.*}} -> tensor<0xi64>
  %shape = scalar.shape_of %copy : (!t) -> !t
  // CHECK-NEXT: scalar.is_scalar {{.*}} -> tensor<i1>
  %yes = scalar.is_scalar %copy : (!t) -> !t
  return
}

// CHECK-LABEL: @backward
// CHECK-SAME: %a: tensor<f32>, %b: tensor<i1>, %c: tensor<3xf16>, %d: tensor<2x1xi32>, %e: tensor<*xf32>, %to: tensor<2xi32>
func.func @backward(%a: !t, %b: !t, %c: !t, %d: !t, %e: !t, %to: tensor<*xi32>) {
  %chosen = scalar.elementwise "select" %b, %a, %a : (!t, !t, !t) -> tensor<f32>
  %minus = scalar.elementwise "neg" %c : (!t) -> !t
  %row = scalar.add_axis %minus at [0] : (!t) -> tensor<1x3xf16>
  %column = scalar.remove_axis %d at [-1] : (!t) -> tensor<2xi32>
  %matrix = scalar.reshape %e to %to : (!t, tensor<*xi32>) -> tensor<2x3xf32>
  return
}

// Either operand may be the one that broadcasts, and a dot's f32 may come from f16.
// CHECK-LABEL: @open
// CHECK-SAME: %a: tensor<*xf32>, %b: tensor<*xf32>, %c: tensor<3x!amp.unknown>
func.func @open(%a: !t, %b: !t, %c: tensor<3x!amp.unknown>) {
  %sum = scalar.elementwise "add" %a, %b : (!t, !t) -> tensor<3xf32>
  %dot = scalar.dot %c, %c : (tensor<3x!amp.unknown>, tensor<3x!amp.unknown>) -> tensor<f32>
  return
}

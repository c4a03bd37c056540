// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | narrowcast-opt | filecheck %s

func.func @ops(%s: tensor<f32>, %v: tensor<3xf32>, %m: tensor<?x3xf32>, %h: tensor<3xf16>, %i: tensor<i64>, %to: tensor<2xi32>) {
  // CHECK: %sum = scalar.elementwise "add" %s, %m {note} : (tensor<f32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  %sum = scalar.elementwise "add" %s, %m {note} : (tensor<f32>, tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK-NEXT: %less = scalar.elementwise "lt" %s, %v : (tensor<f32>, tensor<3xf32>) -> tensor<3xi1>
  %less = scalar.elementwise "lt" %s, %v : (tensor<f32>, tensor<3xf32>) -> tensor<3xi1>
  // CHECK-NEXT: scalar.elementwise "select" %less, %i, %i : (tensor<3xi1>, tensor<i64>, tensor<i64>) -> tensor<3xi64>
  %chosen = scalar.elementwise "select" %less, %i, %i : (tensor<3xi1>, tensor<i64>, tensor<i64>) -> tensor<3xi64>
  // CHECK-NEXT: scalar.convert %s to ui8 : (tensor<f32>) -> tensor<ui8>
  %byte = scalar.convert %s to ui8 : (tensor<f32>) -> tensor<ui8>
  // CHECK-NEXT: scalar.check_non_finite %v, %m times %s : (tensor<3xf32>, tensor<?x3xf32>, tensor<f32>) -> (tensor<3xf32>, tensor<?x3xf32>, tensor<i32>)
  %a, %b, %flag = scalar.check_non_finite %v, %m times %s : (tensor<3xf32>, tensor<?x3xf32>, tensor<f32>) -> (tensor<3xf32>, tensor<?x3xf32>, tensor<i32>)
  // CHECK-NEXT: scalar.reduce "sum" %m : (tensor<?x3xf32>) -> tensor<f32>
  %total = scalar.reduce "sum" %m : (tensor<?x3xf32>) -> tensor<f32>
  // CHECK-NEXT: scalar.reduce "max" %m over [-1] keep_dims : (tensor<?x3xf32>) -> tensor<?x1xf32>
  %most = scalar.reduce "max" %m over [-1] keep_dims : (tensor<?x3xf32>) -> tensor<?x1xf32>
  // CHECK-NEXT: scalar.reduce "min" %m over [] : (tensor<?x3xf32>) -> tensor<?x3xf32>
  %same = scalar.reduce "min" %m over [] : (tensor<?x3xf32>) -> tensor<?x3xf32>
  // CHECK-NEXT: scalar.reduce_to "mean" %m to [1, 3] : (tensor<?x3xf32>) -> tensor<1x3xf32>
  %means = scalar.reduce_to "mean" %m to [1, 3] : (tensor<?x3xf32>) -> tensor<1x3xf32>
  // CHECK-NEXT: scalar.dot %h, %h : (tensor<3xf16>, tensor<3xf16>) -> tensor<f32>
  %dot = scalar.dot %h, %h : (tensor<3xf16>, tensor<3xf16>) -> tensor<f32>
  // CHECK-NEXT: %one = scalar.add_axis %s at [0, -1] : (tensor<f32>) -> tensor<1x1xf32>
  %one = scalar.add_axis %s at [0, -1] : (tensor<f32>) -> tensor<1x1xf32>
  // CHECK-NEXT: scalar.remove_axis %one at [1] : (tensor<1x1xf32>) -> tensor<1xf32>
  %fewer = scalar.remove_axis %one at [1] : (tensor<1x1xf32>) -> tensor<1xf32>
  // CHECK-NEXT: scalar.reshape %one to [] : (tensor<1x1xf32>) -> tensor<f32>
  %item = scalar.reshape %one to [] : (tensor<1x1xf32>) -> tensor<f32>
  // CHECK-NEXT: scalar.reshape %m to [-1] : (tensor<?x3xf32>) -> tensor<?xf32>
  %flat = scalar.reshape %m to [-1] : (tensor<?x3xf32>) -> tensor<?xf32>
  // CHECK-NEXT: scalar.broadcast %v to %to : (tensor<3xf32>, tensor<2xi32>) -> tensor<?x3xf32>
  %rows = scalar.broadcast %v to %to : (tensor<3xf32>, tensor<2xi32>) -> tensor<?x3xf32>
  // CHECK-NEXT: scalar.subtensor %m[%i, ::-1] : (tensor<?x3xf32>, tensor<i64>) -> tensor<3xf32>
  %row = scalar.subtensor %m[%i, ::-1] : (tensor<?x3xf32>, tensor<i64>) -> tensor<3xf32>
  // CHECK-NEXT: scalar.subtensor %m[%i:, 0:-1:%i] : (tensor<?x3xf32>, tensor<i64>, tensor<i64>) -> tensor<?x?xf32>
  %part = scalar.subtensor %m[%i:, 0:-1:%i] : (tensor<?x3xf32>, tensor<i64>, tensor<i64>) -> tensor<?x?xf32>
  // CHECK-NEXT: scalar.subtensor %s[] : (tensor<f32>) -> tensor<f32>
  %whole = scalar.subtensor %s[] : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: scalar.unpack %v at [0, 1] as {{\[\[], \[1, 2]]}} : (tensor<3xf32>) -> (tensor<f32>, tensor<1x2xf32>)
  %first, %rest = scalar.unpack %v at [0, 1] as [[], [1, 2]] : (tensor<3xf32>) -> (tensor<f32>, tensor<1x2xf32>)
  // CHECK-NEXT: scalar.copy %s : (tensor<f32>) -> tensor<f32>
  %copy = scalar.copy %s : (tensor<f32>) -> tensor<f32>
  // CHECK-NEXT: scalar.shape_of %s, %m : (tensor<f32>, tensor<?x3xf32>) -> tensor<2xi64>
  %shape = scalar.shape_of %s, %m : (tensor<f32>, tensor<?x3xf32>) -> tensor<2xi64>
  // CHECK-NEXT: scalar.is_scalar %s : (tensor<f32>) -> tensor<i1>
  %yes = scalar.is_scalar %s : (tensor<f32>) -> tensor<i1>
  return
}

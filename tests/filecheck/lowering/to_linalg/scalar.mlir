// RUN: narrowcast-opt %s -p convert-to-linalg | filecheck %s

// One dynamic size runs through all of these, so there is nothing to check or to gather.
// CHECK-LABEL: @softmax
// CHECK-NOT: {{tensor.extract |cf.assert}}
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: arith.maximumf
// CHECK-NOT: {{tensor.extract |cf.assert}}
// CHECK: tensor.expand_shape {{.*}} into tensor<?x1xf32>
// CHECK-NOT: {{tensor.extract |cf.assert}}
// CHECK: affine_map<(d0, d1) -> (d0, 0)>
// CHECK: arith.subf
// CHECK-NOT: {{tensor.extract |cf.assert}}
// CHECK: return
func.func @softmax(%x: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %most = scalar.reduce "max" %x over [1] keep_dims : (tensor<?x8xf32>) -> tensor<?x1xf32>
  %shifted = scalar.elementwise "sub" %x, %most : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xf32>
  %powers = scalar.elementwise "exp" %shifted : (tensor<?x8xf32>) -> tensor<?x8xf32>
  %half = amp.cast %powers to f16 : tensor<?x8xf32> -> tensor<?x8xf16>
  %full = scalar.convert %half to f32 : (tensor<?x8xf16>) -> tensor<?x8xf32>
  %total = scalar.reduce "sum" %powers over [1] keep_dims : (tensor<?x8xf32>) -> tensor<?x1xf32>
  %y = scalar.elementwise "div" %full, %total : (tensor<?x8xf32>, tensor<?x1xf32>) -> tensor<?x8xf32>
  return %y : tensor<?x8xf32>
}

// CHECK-LABEL: @may_be_one
// CHECK: cf.assert %{{.*}}, "scalar.elementwise: the shapes do not broadcast"
// CHECK: tensor.extract %x[
// CHECK-NOT: tensor.extract
// CHECK: arith.addf
func.func @may_be_one(%x: tensor<?xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
  %sum = scalar.elementwise "add" %x, %y : (tensor<?xf32>, tensor<3xf32>) -> tensor<3xf32>
  return %sum : tensor<3xf32>
}

// CHECK-LABEL: @unsigned(%x: tensor<i8> {narrowcast.unsigned})
// CHECK: iterator_types = []
// CHECK: arith.maxui
// CHECK: arith.uitofp
func.func @unsigned(%x: tensor<ui8>) -> tensor<f32> {
  %most = scalar.elementwise "max" %x, %x : (tensor<ui8>, tensor<ui8>) -> tensor<ui8>
  %float = scalar.convert %most to f32 : (tensor<ui8>) -> tensor<f32>
  return %float : tensor<f32>
}

// CHECK-LABEL: @narrow_dot
// CHECK: cf.assert %{{.*}}, "scalar.dot: the shapes do not line up"
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.extf
// CHECK-NEXT: arith.extf
// CHECK-NEXT: arith.mulf {{.*}} fastmath<contract> : f32
// CHECK-NEXT: arith.addf {{.*}} fastmath<contract> : f32
// CHECK-NOT: arith.truncf
// CHECK: return
func.func @narrow_dot(%x: tensor<?xf16>, %w: tensor<4x8xf16>) -> tensor<8xf32> {
  %y = scalar.dot %x, %w : (tensor<?xf16>, tensor<4x8xf16>) -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// CHECK-LABEL: @reduce_to
// CHECK: cf.assert %{{.*}}, "scalar.reduce_to: each size of the target must be 1 or the input's"
// CHECK: tensor.reshape {{.*}} -> tensor<?x?xf32>
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: arith.divf
func.func @reduce_to(%x: tensor<?xf32>, %to: tensor<1xi64>) -> tensor<?xf32> {
  %y = scalar.reduce_to "mean" %x to %to : (tensor<?xf32>, tensor<1xi64>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: @check_non_finite
// CHECK: arith.mulf
// CHECK: linalg.fill {{.*}} -> tensor<i32>
// CHECK: iterator_types = ["reduction"]
// CHECK: arith.ori
func.func @check_non_finite(%x: tensor<8xf32>, %scale: tensor<f32>) -> (tensor<8xf32>, tensor<i32>) {
  %y, %flag = scalar.check_non_finite %x times %scale : (tensor<8xf32>, tensor<f32>) -> (tensor<8xf32>, tensor<i32>)
  return %y, %flag : tensor<8xf32>, tensor<i32>
}

// An axis that a reshape leaves alone stays out of it.
// CHECK-LABEL: @views
// CHECK-NOT: {{linalg.generic|cf.assert}}
// CHECK: %flat = tensor.collapse_shape %x {{.*}} : tensor<?x2x4xf32> into tensor<?x8xf32>
// CHECK-NEXT: %more = tensor.expand_shape %flat {{.*}} into tensor<?x1x8xf32>
// CHECK-NEXT: %fewer = tensor.collapse_shape %more {{.*}} into tensor<?x8xf32>
// CHECK-NEXT: %part = {{.*}}extract_slice{{.*}} tensor<?x4xf32>
// CHECK-NEXT: return %part
func.func @views(%x: tensor<?x2x4xf32>) -> tensor<?x4xf32> {
  %flat = scalar.reshape %x to [-1, 8] : (tensor<?x2x4xf32>) -> tensor<?x8xf32>
  %more = scalar.add_axis %flat at [1] : (tensor<?x8xf32>) -> tensor<?x1x8xf32>
  %fewer = scalar.remove_axis %more at [1] : (tensor<?x1x8xf32>) -> tensor<?x8xf32>
  %part = scalar.subtensor %fewer[:, ::-2] : (tensor<?x8xf32>) -> tensor<?x4xf32>
  %copy = scalar.copy %part : (tensor<?x4xf32>) -> tensor<?x4xf32>
  return %copy : tensor<?x4xf32>
}

// CHECK-LABEL: @checked_views
// CHECK: cf.assert %{{.*}}, "scalar.subtensor: the index is out of range on axis 0"
// CHECK: cf.assert %{{.*}}, "scalar.unpack: the pack must have at least 3 elements"
// CHECK: cf.assert %{{.*}}, "scalar.reshape: the target does not hold the input's elements"
// CHECK: cf.assert %{{.*}}, "scalar.remove_axis: axis 0 is not 1"
func.func @checked_views(%x: tensor<?xf32>, %y: tensor<?xf32>, %i: tensor<i32>) {
  %a = scalar.subtensor %x[%i] : (tensor<?xf32>, tensor<i32>) -> tensor<f32>
  %b = scalar.unpack %x at [2] as [[]] : (tensor<?xf32>) -> tensor<f32>
  %c = scalar.reshape %x to [] : (tensor<?xf32>) -> tensor<f32>
  %d = scalar.remove_axis %y at [0] : (tensor<?xf32>) -> tensor<f32>
  return
}

// A target from `shape_of` is known to be that tensor's shape.
// CHECK-LABEL: @like
// CHECK-NOT: {{tensor.from_elements|tensor.extract |cf.assert}}
// CHECK: arith.addf
// CHECK: %yes = arith.constant dense<true> : tensor<i1>
func.func @like(%x: tensor<?xf32>, %s: tensor<f32>) -> (tensor<?xf32>, tensor<i1>) {
  %shape = scalar.shape_of %x : (tensor<?xf32>) -> tensor<1xi64>
  %full = scalar.broadcast %s to %shape : (tensor<f32>, tensor<1xi64>) -> tensor<?xf32>
  %sum = scalar.elementwise "add" %x, %full : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  %yes = scalar.is_scalar %s : (tensor<f32>) -> tensor<i1>
  return %sum, %yes : tensor<?xf32>, tensor<i1>
}

func.func @top_k(%x: tensor<200xf32>) -> tensor<5xi64> {
  %best, %places = scalar.top_k "max" %x keep 5 along 0 : (tensor<200xf32>) -> (tensor<5xf32>, tensor<5xi64>)
  return %places : tensor<5xi64>
}

// The maximum of each whole block tells whether its elements need a look.
// CHECK-LABEL: func.func @top_k
// CHECK:       tensor.expand_shape {{.*}} tensor<192xf32> into tensor<6x32xf32>
// CHECK:       arith.maximumf
// CHECK:       arith.cmpf oge

// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<index>) {
  // expected-error @below {{(C1) a tensor must hold floats, integers or booleans, not index}}
  %r = scalar.copy %a : (tensor<index>) -> tensor<index>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<f16>) {
  // expected-error @below {{(C1) operand 1 is tensor<f16>, but must hold f32}}
  %r = scalar.elementwise "add" %a, %b : (tensor<f32>, tensor<f16>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C1) result 0 is tensor<f16>, but must hold f32}}
  %r = scalar.elementwise "neg" %a : (tensor<f32>) -> tensor<f16>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<f32>) {
  // expected-error @below {{(C1) result 0 is tensor<f32>, but must hold i1}}
  %r = scalar.elementwise "lt" %a, %b : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<i32>, %b: tensor<f32>, %c: tensor<f32>) {
  // expected-error @below {{(C1) operand 0 is tensor<i32>, but must hold i1}}
  %r = scalar.elementwise "select" %a, %b, %c : (tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<i32>, %b: tensor<i32>) {
  // expected-error @below {{(C1) the operands of div must hold floats, not i32}}
  %r = scalar.elementwise "div" %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<f32>) {
  // expected-error @below {{(C2) result 0 is tensor<1xf32>, but must have the shape []}}
  %r = scalar.elementwise "add" %a, %b : (tensor<f32>, tensor<f32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<1xf32>) {
  // expected-error @below {{(C2) result 0 is tensor<f32>, but must have the shape [1]}}
  %r = scalar.elementwise "add" %a, %b : (tensor<f32>, tensor<1xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<?x2xf32>) {
  // expected-error @below {{(C3) the shapes [3] and [?, 2] do not broadcast}}
  %r = scalar.elementwise "add" %a, %b : (tensor<3xf32>, tensor<?x2xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C4) there is no kind 'sqr'; did you mean 'sqrt'?}}
  %r = scalar.elementwise "sqr" %a : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C4) add takes 2 operands, not 1}}
  %r = scalar.elementwise "add" %a : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C1) result 0 is tensor<f32>, but must hold f16}}
  %r = scalar.convert %a to f16 : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C1) dtype must be that of a tensor's elements, not index}}
  %r = scalar.convert %a to index : (tensor<f32>) -> tensor<!amp.unknown>
  return
}

// -----

func.func @f(%a: tensor<i32>, %b: tensor<f32>) {
  // expected-error @below {{(C1) the inputs must hold floats, not i32}}
  %r:2 = scalar.check_non_finite %a times %b : (tensor<i32>, tensor<f32>) -> (tensor<i32>, tensor<i32>)
  return
}

// -----

func.func @f(%a: tensor<f16>, %b: tensor<f16>) {
  // expected-error @below {{(C1) operand 1 is tensor<f16>, but must hold f32}}
  %r:2 = scalar.check_non_finite %a times %b : (tensor<f16>, tensor<f16>) -> (tensor<f16>, tensor<i32>)
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<f32>) {
  // expected-error @below {{(C3) there must be 2 results, with the flag}}
  %r = scalar.check_non_finite %a times %b : (tensor<f32>, tensor<f32>) -> tensor<i32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<2xf32>) {
  // expected-error @below {{(C4) the scale has the shape [2], not [] or [1]}}
  %r:2 = scalar.check_non_finite %a times %b : (tensor<f32>, tensor<2xf32>) -> (tensor<f32>, tensor<i32>)
  return
}

// -----

func.func @f(%a: tensor<3xi32>) {
  // expected-error @below {{(C1) the input of a mean must hold floats, not i32}}
  %r = scalar.reduce "mean" %a : (tensor<3xi32>) -> tensor<i32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{(C3) there is no axis 2 at rank 2}}
  %r = scalar.reduce "sum" %a over [2] : (tensor<2x3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C3) there is no axis 0 at rank 0}}
  %r = scalar.reduce "mean" %a over [0] : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{(C3) the axes [1, -1] name one twice}}
  %r = scalar.reduce "sum" %a over [1, -1] : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<3xi1>) {
  // expected-error @below {{(C4) 'any' is not one of sum, prod, max, min, mean}}
  %r = scalar.reduce "any" %a : (tensor<3xi1>) -> tensor<i1>
  return
}

// -----

func.func @f(%a: tensor<0xf32>) {
  // expected-error @below {{(C4) an empty axis has no max}}
  %r = scalar.reduce "max" %a : (tensor<0xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf64>, %b: tensor<3xf64>) {
  // expected-error @below {{(C1) result 0 is tensor<f32>, but must hold f64}}
  %r = scalar.dot %a, %b : (tensor<3xf64>, tensor<3xf64>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{(C3) the shapes [3] and [2] do not line up}}
  %r = scalar.dot %a, %b : (tensor<3xf32>, tensor<2xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C3) there is no axis 1 at rank 1}}
  %r = scalar.add_axis %a at [1] : (tensor<f32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<1xf32>) {
  // expected-error @below {{(C3) there is no axis 1 at rank 1}}
  %r = scalar.remove_axis %a at [1] : (tensor<1xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C4) axis 0 of [3] is not 1}}
  %r = scalar.remove_axis %a at [0] : (tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<1xf32>) {
  // expected-error @below {{(C1) the target must hold integers, not f32}}
  %r = scalar.reshape %a to %b : (tensor<f32>, tensor<1xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>, %b: tensor<0xi32>) {
  // expected-error @below {{(C2) result 0 is tensor<?xf32>, but must have the shape []}}
  %r = scalar.reshape %a to %b : (tensor<?xf32>, tensor<0xi32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<1xi32>) {
  // expected-error @below {{(C3) give exactly one target}}
  %r = scalar.reshape %a to %b [1] : (tensor<f32>, tensor<1xi32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<i32>) {
  // expected-error @below {{(C3) the target must have rank 1}}
  %r = scalar.reshape %a to %b : (tensor<f32>, tensor<i32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C4) no tensor can have the shape [-1]}}
  %r = scalar.broadcast %a to [-1] : (tensor<f32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<0xf32>) {
  // expected-error @below {{(C4) no tensor can have the shape [4294967296, 4294967296, 0]}}
  %r = scalar.reshape %a to [4294967296, 4294967296, 0] : (tensor<0xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>, %b: tensor<1000000000000xi32>) {
  // expected-error @below {{(C4) the target has 1000000000000 sizes; the limit is 32}}
  %r = scalar.reshape %a to %b : (tensor<f32>, tensor<1000000000000xi32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C5) cannot reshape [3] to []}}
  %r = scalar.reshape %a to [] : (tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C5) cannot reshape [3] to [2, -1]}}
  %r = scalar.reshape %a to [2, -1] : (tensor<3xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @below {{(C5) cannot reshape [?] to [-1, -1]}}
  %r = scalar.reshape %a to [-1, -1] : (tensor<?xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<0xf32>) {
  // expected-error @below {{(C5) cannot reshape [0] to [0, -1]}}
  %r = scalar.reshape %a to [0, -1] : (tensor<0xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%a: tensor<1xf32>) {
  // expected-error @below {{(C5) cannot broadcast [1] to []}}
  %r = scalar.broadcast %a to [] : (tensor<1xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C5) cannot broadcast [3] to [3, 2]}}
  %r = scalar.broadcast %a to [3, 2] : (tensor<3xf32>) -> tensor<3x2xf32>
  return
}

// -----

func.func @f(%a: tensor<2x3xf32>) {
  // expected-error @below {{(C5) cannot reduce [2, 3] to [2]}}
  %r = scalar.reduce_to "sum" %a to [2] : (tensor<2x3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<0x3xf32>) {
  // expected-error @below {{(C6) an empty axis has no min}}
  %r = scalar.reduce_to "min" %a to [3] : (tensor<0x3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C6) 'any' is not one of}}
  %r = scalar.reduce_to "any" %a to [] : (tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<i1>) {
  // expected-error @below {{(C1) an index must hold integers, not i1}}
  %r = scalar.subtensor %a[%b] : (tensor<3xf32>, tensor<i1>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C3) there are more indices than axes: 1 at rank 0}}
  %r = scalar.subtensor %a[0] : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C3) the index needs one "?" for each operand after the input}}
  %r = "scalar.subtensor"(%a) <{index = ["?"]}> : (tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C3) a slice must have three parts}}
  %r = "scalar.subtensor"(%a) <{index = [[0, 1]]}> : (tensor<3xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<2xi32>) {
  // expected-error @below {{(C4) an index has the shape [2], not [] or [1]}}
  %r = scalar.subtensor %a[%b] : (tensor<3xf32>, tensor<2xi32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C5) index -4 is out of range on axis 0, of size 3}}
  %r = scalar.subtensor %a[-4] : (tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<?xf32>) {
  // expected-error @below {{(C5) the step on axis 0 is 0}}
  %r = scalar.subtensor %a[::0] : (tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%a: tensor<3x3xf32>) {
  // expected-error @below {{expected an integer, a value or a slice}}
  %r = scalar.subtensor %a[0, ] : (tensor<3x3xf32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C3) each result needs one offset and one shape}}
  %r = scalar.unpack %a at [0, 1] as [[]] : (tensor<3xf32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C3) no part can have the shape [1] at -1}}
  %r = scalar.unpack %a at [-1] as [[1]] : (tensor<3xf32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C4) the pack has the shape [], not rank 1}}
  %r = scalar.unpack %a at [0] as [[]] : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C4) a part ends at 4, past the pack's 3 elements}}
  %r = scalar.unpack %a at [2] as [[2]] : (tensor<3xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<3xf32>) {
  // expected-error @below {{(C1) result 0 is tensor<1xi32>, but must hold i64}}
  %r = scalar.shape_of %a : (tensor<3xf32>) -> tensor<1xi32>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C2) result 0 is tensor<1xi64>, but must have the shape [0]}}
  %r = scalar.shape_of %a : (tensor<f32>) -> tensor<1xi64>
  return
}

// -----

func.func @f(%a: tensor<3xf32>, %b: tensor<2xf32>) {
  // expected-error @below {{(C3) the shapes [3] and [2] do not broadcast}}
  %r = scalar.shape_of %a, %b : (tensor<3xf32>, tensor<2xf32>) -> tensor<1xi64>
  return
}

// -----

func.func @f(%a: tensor<f32>) {
  // expected-error @below {{(C1) result 0 is tensor<i32>, but must hold i1}}
  %r = scalar.is_scalar %a : (tensor<f32>) -> tensor<i32>
  return
}

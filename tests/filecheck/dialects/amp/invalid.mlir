// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C1) dtype is i1, but must be f16, bf16, f32, f64 or an integer}}
  %y = amp.cast %x to i1 : tensor<4xf32> -> tensor<4xi1>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C1) dtype is !amp.unknown}}
  %y = amp.cast %x to !amp.unknown : tensor<4xf32> -> tensor<4x!amp.unknown>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C2) result 0 is tensor<5xf16>, but must have the shape [4]}}
  %y = amp.cast %x to f16 : tensor<4xf32> -> tensor<5xf16>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C2) result 0 is tensor<1xf16>, but must have the shape []}}
  %y = amp.cast %x to f16 : tensor<f32> -> tensor<1xf16>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C3) result 0 is tensor<4xbf16>, but must hold f16}}
  %y = amp.cast %x to f16 : tensor<4xf32> -> tensor<4xbf16>
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // expected-error @below {{(C3) result 0 is tensor<4xf16>, but must hold f64}}
  %y = amp.cast %x to f16 : tensor<4xf64> -> tensor<4xf16>
  return
}

// -----

func.func @f(%x: tensor<4x!amp.unknown>) {
  // expected-error @below {{(C3) result 0 is tensor<4xf32>, but must hold f16}}
  %y = amp.cast %x to f16 : tensor<4x!amp.unknown> -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C1) there are 0 operands and 0 results}}
  "amp.multicast"() : () -> ()
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C1) there are 2 operands and 1 results}}
  %y = amp.multicast %x, %x : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<?x4xf32>) {
  // expected-error @below {{(C2) result 1 is tensor<2x3xf32>, but must have the shape [?, 4]}}
  %y:2 = amp.multicast %x, %x : (tensor<?x4xf32>, tensor<?x4xf32>) -> (tensor<?x4xf32>, tensor<2x3xf32>)
  return
}

// -----

func.func @f(%x: tensor<4xf16>) {
  // expected-error @below {{(C3) result 0 is tensor<4xf32>, but must hold f16}}
  %y = amp.multicast %x : (tensor<4xf16>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xi32>) {
  // expected-error @below {{(C3) result 0 is tensor<4xf32>, but must hold i32}}
  %y = amp.multicast %x : (tensor<4xi32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4x!amp.unknown>) {
  // expected-error @below {{(C3) result 1 is tensor<4xf32>, but must hold f16}}
  %y:2 = amp.multicast %x, %x : (tensor<4x!amp.unknown>, tensor<4x!amp.unknown>) -> (tensor<4xf16>, tensor<4xf32>)
  return
}

// -----

func.func @f(%x: tensor<4xf16>, %u: tensor<4x!amp.unknown>) {
  // expected-error @below {{(C3) the results that are cast must hold f16 or f32}}
  %y:2 = amp.multicast %x, %u : (tensor<4xf16>, tensor<4x!amp.unknown>) -> (tensor<4xbf16>, tensor<4xbf16>)
  return
}

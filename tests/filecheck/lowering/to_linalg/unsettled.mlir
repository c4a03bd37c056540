// RUN: narrowcast-opt %s -p convert-to-linalg --split-input-file --verify-diagnostics

// expected-error @below {{%x has the type tensor<4x!amp.unknown>, whose dtype infer-types has not settled; state it, or run amp-infer-unknown}}
func.func @f(%x: tensor<4x!amp.unknown>) -> tensor<4xf16> {
  %y = amp.cast %x to f16 : tensor<4x!amp.unknown> -> tensor<4xf16>
  return %y : tensor<4xf16>
}

// -----

// expected-error @below {{%x has the type tensor<*xf32>, whose rank infer-types has not settled}}
func.func @f(%x: tensor<*xf32>) -> tensor<*xf16> {
  %y = amp.cast %x to f16 : tensor<*xf32> -> tensor<*xf16>
  return %y : tensor<*xf16>
}

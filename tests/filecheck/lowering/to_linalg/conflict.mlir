// RUN: narrowcast-opt %s -p convert-to-linalg --verify-diagnostics

// Each op is valid alone, but the layer's steps cannot be those of the quantizer's input.
func.func @main(%x: tensor<3x2x3xf32>, %w: tensor<1x12x3xi8>, %steps: tensor<1x12xf32>) -> tensor<4x1x2x3xf32> {
  %0, %1, %2 = quant.quantize_asym(%x) : (tensor<3x2x3xf32>) -> (tensor<?x2x3xui8>, tensor<1xf32>, tensor<1xf32>)
  // expected-error @+1 {{axis 0 of output is 4, but must be 3 (steps, from data)}}
  %3, %4, %5 = quant.layer(%0, %1, %2, %w, %steps, %w, %steps) <cell = "lstm", gate_order = "iofg">
    : (tensor<?x2x3xui8>, tensor<1xf32>, tensor<1xf32>, tensor<1x12x3xi8>, tensor<1x12xf32>, tensor<1x12x3xi8>, tensor<1x12xf32>)
    -> (tensor<4x1x2x3xf32>, tensor<1x2x3xf32>, tensor<1x2x3xf32>)
  return %3 : tensor<4x1x2x3xf32>
}

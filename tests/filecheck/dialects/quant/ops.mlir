// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | narrowcast-opt | filecheck %s

func.func @generic(%x: tensor<?x?x8xf32>, %parameters: tensor<3328xf32>, %h: tensor<2x?x16xf32>, %c: tensor<2x?x16xf32>) {
  // CHECK: %q, %scale, %shift = quant.quantize_asym(%x) : (tensor<?x?x8xf32>) -> (tensor<?x?x8xui8>, tensor<1xf32>, tensor<1xf32>)
  %q, %scale, %shift = "quant.quantize_asym"(%x)
      : (tensor<?x?x8xf32>) -> (tensor<?x?x8xui8>, tensor<1xf32>, tensor<1xf32>)
  // CHECK-NEXT: %y, %hn, %cn = quant.lstm(%q, %parameters, %h, %c, %scale, %shift) <bidirectional, num_layers = 1, state_size = 16> : ({{.*}}) -> (tensor<?x?x32xf32>, tensor<2x?x16xf32>, tensor<2x?x16xf32>)
  %y, %hn, %cn = "quant.lstm"(%q, %parameters, %h, %c, %scale, %shift)
      <{state_size = 16 : i64, num_layers = 1 : i64, bidirectional}>
      : (tensor<?x?x8xui8>, tensor<3328xf32>, tensor<2x?x16xf32>, tensor<2x?x16xf32>, tensor<1xf32>, tensor<1xf32>)
      -> (tensor<?x?x32xf32>, tensor<2x?x16xf32>, tensor<2x?x16xf32>)
  return
}

func.func @calibrated(%x: tensor<4xf32>) {
  // CHECK: quant.quantize_asym(%x) <max = 2.000000e+00 : f32, min = -1.000000e+00 : f32> : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<f32>)
  %q, %scale, %shift = quant.quantize_asym(%x) <min = -1.0 : f32, max = 2.0 : f32> : (tensor<4xf32>) -> (tensor<4xui8>, tensor<f32>, tensor<f32>)
  return
}

func.func @layer(%x: tensor<5x?x4xf32>, %weights: tensor<1x16x4xf32>, %n: tensor<?xi32>) {
  // CHECK: %q, %scale, %shift = quant.quantize_asym(%x) : (tensor<5x?x4xf32>) -> (tensor<5x?x4xui8>, tensor<5x?xf32>, tensor<5x?xf32>)
  %q, %scale, %shift = quant.quantize_asym(%x) : (tensor<5x?x4xf32>) -> (tensor<5x?x4xui8>, tensor<5x?xf32>, tensor<5x?xf32>)
  // CHECK-NEXT: %w, %steps = quant.quantize_weights(%weights) : (tensor<1x16x4xf32>) -> (tensor<1x16x4xi8>, tensor<1x16xf32>)
  %w, %steps = quant.quantize_weights(%weights) : (tensor<1x16x4xf32>) -> (tensor<1x16x4xi8>, tensor<1x16xf32>)
  // CHECK-NEXT: quant.layer(%q, %scale, %shift, %w, %steps, %w, %steps, lengths = %n) <cell = "lstm", direction = "reverse", gate_order = "iofg">
  %y, %hn, %cn = quant.layer(%q, %scale, %shift, %w, %steps, %w, %steps, lengths = %n) <cell = "lstm", gate_order = "iofg", direction = "reverse">
    : (tensor<5x?x4xui8>, tensor<5x?xf32>, tensor<5x?xf32>, tensor<1x16x4xi8>, tensor<1x16xf32>, tensor<1x16x4xi8>, tensor<1x16xf32>, tensor<?xi32>)
    -> (tensor<5x1x?x4xf32>, tensor<1x?x4xf32>, tensor<1x?x4xf32>)
  return
}

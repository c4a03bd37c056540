// RUN: narrowcast-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @idle
// CHECK-NEXT: %[[SIZED:.*]] = tensor.cast %n : tensor<?xi32> to tensor<4xi32>
// CHECK-NEXT: return %x, %[[SIZED]]
func.func @idle(%x: tensor<4xf16>, %n: tensor<?xi32>) -> (tensor<4xf16>, tensor<4xi32>) {
  %same = amp.cast %x to f16 : tensor<4xf16> -> tensor<4xf16>
  %passed = amp.cast %n to f16 : tensor<?xi32> -> tensor<4xi32>
  return %same, %passed : tensor<4xf16>, tensor<4xi32>
}

// CHECK-LABEL: @widening_is_exact
// CHECK-NEXT: %other = amp.cast %x to bf16
// CHECK-NEXT: return %x, %other
func.func @widening_is_exact(%x: tensor<4xf16>) -> (tensor<4xf16>, tensor<4xbf16>) {
  %wide = amp.cast %x to f32 : tensor<4xf16> -> tensor<4xf32>
  %back = amp.cast %wide to f16 : tensor<4xf32> -> tensor<4xf16>
  %other = amp.cast %wide to bf16 : tensor<4xf32> -> tensor<4xbf16>
  return %back, %other : tensor<4xf16>, tensor<4xbf16>
}

// CHECK-LABEL: @narrowing_rounds
// CHECK-NEXT: %half = amp.cast %x to f16
// CHECK-NEXT: %back = amp.cast %half to f32
// CHECK-NEXT: %twice = amp.cast %half to bf16
func.func @narrowing_rounds(%x: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xbf16>) {
  %half = amp.cast %x to f16 : tensor<4xf32> -> tensor<4xf16>
  %back = amp.cast %half to f32 : tensor<4xf16> -> tensor<4xf32>
  %twice = amp.cast %half to bf16 : tensor<4xf16> -> tensor<4xbf16>
  return %back, %twice : tensor<4xf32>, tensor<4xbf16>
}

// CHECK-LABEL: @multicast
// CHECK-NEXT: %[[WIDE:.*]] = amp.cast %a to f32 : tensor<4xf16> -> tensor<4xf32>
// CHECK-NEXT: return %[[WIDE]], %b, %n
func.func @multicast(%a: tensor<4xf16>, %b: tensor<f32>, %n: tensor<i8>) -> (tensor<4xf32>, tensor<f32>, tensor<i8>) {
  %r:3 = amp.multicast %a, %b, %n : (tensor<4xf16>, tensor<f32>, tensor<i8>) -> (tensor<4xf32>, tensor<f32>, tensor<i8>)
  return %r#0, %r#1, %r#2 : tensor<4xf32>, tensor<f32>, tensor<i8>
}

// Two unknown dtypes need not be the same one.
// CHECK-LABEL: @unknown
// CHECK-NEXT: %half = amp.cast %x to f16
// CHECK-NEXT: %r = amp.multicast %half
func.func @unknown(%x: tensor<4x!amp.unknown>) -> tensor<4x!amp.unknown> {
  %half = amp.cast %x to f16 : tensor<4x!amp.unknown> -> tensor<4x!amp.unknown>
  %r = amp.multicast %half : (tensor<4x!amp.unknown>) -> tensor<4x!amp.unknown>
  return %r : tensor<4x!amp.unknown>
}

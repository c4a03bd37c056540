// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | filecheck %s --check-prefix=GENERIC

func.func @ops(%a: tensor<4xf32>, %b: tensor<2xf16>, %c: tensor<bf16>, %n: tensor<?xi32>, %u: tensor<*x!amp.unknown>) {
  // CHECK: %half = amp.cast %a to f16 : tensor<4xf32> -> tensor<4xf16>
  // GENERIC: %half = "amp.cast"(%a) <{dtype = f16}> : (tensor<4xf32>) -> tensor<4xf16>
  %half = "amp.cast"(%a) <{dtype = f16}> : (tensor<4xf32>) -> tensor<4xf16>
  // CHECK-NEXT: amp.cast %a to ui8 {note} : tensor<4xf32> -> tensor<?xui8>
  %bytes = amp.cast %a to ui8 {note} : tensor<4xf32> -> tensor<?xui8>
  // CHECK-NEXT: amp.cast %n to f16 : tensor<?xi32> -> tensor<3xi32>
  %same = amp.cast %n to f16 : tensor<?xi32> -> tensor<3xi32>
  // CHECK-NEXT: amp.cast %u to bf16 : tensor<*x!amp.unknown> -> tensor<2x?x!amp.unknown>
  %open = amp.cast %u to bf16 : tensor<*x!amp.unknown> -> tensor<2x?x!amp.unknown>
  // CHECK-NEXT: amp.multicast narrow %a, %b : (tensor<4xf32>, tensor<2xf16>) -> (tensor<4xf16>, tensor<2xf16>)
  // GENERIC: "amp.multicast"(%a, %b) <{cast_narrow}> : (tensor<4xf32>, tensor<2xf16>) -> (tensor<4xf16>, tensor<2xf16>)
  %a16, %b16 = amp.multicast narrow %a, %b : (tensor<4xf32>, tensor<2xf16>) -> (tensor<4xf16>, tensor<2xf16>)
  // CHECK-NEXT: amp.multicast %b, %c, %n : (tensor<2xf16>, tensor<bf16>, tensor<?xi32>) -> (tensor<2xf32>, tensor<f32>, tensor<?xi32>)
  // GENERIC-NEXT: "amp.multicast"(%b, %c, %n) : (
  %wide:3 = amp.multicast %b, %c, %n : (tensor<2xf16>, tensor<bf16>, tensor<?xi32>) -> (tensor<2xf32>, tensor<f32>, tensor<?xi32>)
  // CHECK-NEXT: amp.multicast narrow %b, %c : (tensor<2xf16>, tensor<bf16>) -> (tensor<2xf32>, tensor<f32>)
  %neither:2 = amp.multicast narrow %b, %c : (tensor<2xf16>, tensor<bf16>) -> (tensor<2xf32>, tensor<f32>)
  return
}

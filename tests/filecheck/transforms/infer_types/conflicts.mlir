// RUN: narrowcast-opt %s -p infer-types --split-input-file --verify-diagnostics

func.func @f(%x: tensor<4xf32>) {
  %a = amp.cast %x to f16 : tensor<4xf32> -> tensor<?xf16> loc("m.py":1:1)
  // expected-error @below {{; %a is tensor<4xf16> because of amp.cast at m.py:1:1}}
  %b = amp.cast %a to f32 : tensor<?xf16> -> tensor<5xf32>
  return
}

// -----

func.func private @g(%x: tensor<4x!amp.unknown>) {
  return
}

func.func @f(%x: tensor<4xf32>) {
  %a = amp.cast %x to f16 : tensor<4xf32> -> tensor<4x!amp.unknown>
  %b = amp.cast %x to bf16 : tensor<4xf32> -> tensor<4x!amp.unknown>
  func.call @g(%a) : (tensor<4x!amp.unknown>) -> () loc("m.py":2:1)
  // expected-error @below {{func.call needs %x to hold bf16, but it is tensor<4xf16> because of func.call at m.py:2:1}}
  func.call @g(%b) : (tensor<4x!amp.unknown>) -> ()
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<*xf32>, %h: tensor<1x7x4xf32>) {
  %a = amp.cast %x to f32 : tensor<5x2x3xf32> -> tensor<*xf32> loc("m.py":3:1)
  // expected-error @below {{(C3) axis 1 of initial_h is 7, but must be 2 (batch, from data); %a is tensor<5x2x3xf32> because of amp.cast at m.py:3:1}}
  %y = rnn.lstm(%a, %p, %h, %h) <state_size = 4, num_layers = 1>
    : (tensor<*xf32>, tensor<*xf32>, tensor<1x7x4xf32>, tensor<1x7x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: tensor<*xf32>, %p: tensor<*xf32>, %h: tensor<1x7x4xf32>) {
  // expected-error @below {{(C5) the input size must be static}}
  %y = rnn.lstm(%x, %p, %h, %h) <state_size = 4, num_layers = 1>
    : (tensor<*xf32>, tensor<*xf32>, tensor<1x7x4xf32>, tensor<1x7x4xf32>) -> tensor<*xf32>
  return
}

// -----

func.func @f(%x: !amp.unknown, %which: i1) {
  // expected-error @below {{arith.select cannot hold an unknown dtype}}
  %y = arith.select %which, %x, %x : !amp.unknown
  return
}

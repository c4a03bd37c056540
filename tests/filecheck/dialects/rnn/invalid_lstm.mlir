// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<5x2x3xi32>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C1) data is tensor<5x2x3xi32>, but must hold f16, bf16, f32 or f64}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xi32>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<144xf16>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C1) parameters is tensor<144xf16>, but must hold f32}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xf32>, tensor<144xf16>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x3xf32>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C2) data is tensor<5x3xf32>, but must have rank 3: [steps, batch, input size]}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1>
    : (tensor<5x3xf32>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C3) axis 0 of parameters is 144, but must be 120}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1, projection_size = 2>
    : (tensor<5x2x3xf32>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<120xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C3) axis 2 of initial_h is 4, but must be 2}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1, projection_size = 2>
    : (tensor<5x2x3xf32>, tensor<120xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C4) projection_size is 0, but must be from 1 to 1048576}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1, projection_size = 0>
    : (tensor<5x2x3xf32>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x0xf32>, %p: tensor<96xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C5) the input size must be at least 1}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1>
    : (tensor<5x2x0xf32>, tensor<96xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{(C6) there are 2 results}}
  %y, %hn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xf32>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xf32>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>) {
  // expected-error @below {{bidirectonal}}
  %y, %hn, %cn = rnn.lstm(%x, %p, %h, %c) <state_size = 4, num_layers = 1, bidirectonal>
    : (tensor<5x2x3xf32>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

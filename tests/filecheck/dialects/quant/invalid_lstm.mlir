// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<5x2x3xi8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) data is tensor<5x2x3xi8>, but must hold ui8}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xi8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xi8>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) parameters is tensor<144xi8>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xi8>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xui8>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) initial_h is tensor<1x2x4xui8>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xui8>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf16>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) initial_c is tensor<1x2x4xf16>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf16>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf64>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) scale is tensor<1xf64>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf64>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xi32>) {
  // expected-error @below {{(C1) shift is tensor<1xi32>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xi32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) output is tensor<5x2x4xui8>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xui8>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) final_h is tensor<1x2x4xf16>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf16>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C1) final_c is tensor<1x2x4xf64>, but must hold f32}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf64>)
  return
}

// -----

func.func @f(%x: tensor<5x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C2) data is tensor<5x3xui8>, but must have rank 3}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<12x12xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C2) parameters is tensor<12x12xf32>, but must have rank 1}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<12x12xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<5x2xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C2) shift is tensor<1xf32>, but must have rank 2: [steps, batch]}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<5x2xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<143xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 0 of parameters is 143, but must be 144 (16 * input size + 96, from data)}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<143xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x?xui8>, %p: tensor<143xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 0 of parameters is 143, but must be 16 * input size + 96}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x?xui8>, tensor<143xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<288xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 0 of initial_h is 1, but must be 2}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1, bidirectional>
    : (tensor<5x2x3xui8>, tensor<288xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x?x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x3x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 1 of initial_c is 3, but must be 2 (batch, from initial_h)}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x?x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x3x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<2xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 0 of scale is 2, but must be 1}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<2xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<5x2xf32>, %shift: tensor<2x5xf32>) {
  // expected-error @below {{(C3) axis 0 of shift is 2, but must be 5 (steps, from data)}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<5x2xf32>, tensor<2x5xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 2 of output is 8, but must be 4}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x8xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 0 of final_h is 2, but must be 1}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<2x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C3) axis 2 of final_c is 5, but must be 4}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x5xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C4) state_size is 0, but must be from 1 to 1048576}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 0, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C4) num_layers is 1000000000, but must be from 1 to 1024}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1000000000>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x?xui8>, %p: tensor<?xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C5) the input size must be static in the type of some operand}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x?xui8>, tensor<?xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C6) there are 2 results}}
  %y, %hn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x65537xui8>, %p: tensor<?xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C7) a row of 65537 weights could overflow its i32 sum}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1>
    : (tensor<5x2x65537xui8>, tensor<?xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<?xf32>, %h: tensor<?x?x?xf32>, %c: tensor<?x?x?xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{(C7) a row of 80000 weights could overflow its i32 sum}}
  %y = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 40000, num_layers = 2, bidirectional>
    : (tensor<5x2x3xui8>, tensor<?xf32>, tensor<?x?x?xf32>, tensor<?x?x?xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<?x?x?xf32>)
  return
}

// -----

func.func @f(%x: tensor<5x2x3xui8>, %p: tensor<144xf32>, %h: tensor<1x2x4xf32>, %c: tensor<1x2x4xf32>, %scale: tensor<1xf32>, %shift: tensor<1xf32>) {
  // expected-error @below {{projection_size}}
  %y, %hn, %cn = quant.lstm(%x, %p, %h, %c, %scale, %shift) <state_size = 4, num_layers = 1, projection_size = 2>
    : (tensor<5x2x3xui8>, tensor<144xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1xf32>, tensor<1xf32>) -> (tensor<5x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>)
  return
}

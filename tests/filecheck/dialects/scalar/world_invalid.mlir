// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C1) result 0 is tensor<f16>, but must hold f32}}
  %y = scalar.world.all_reduce "sum" %x : (tensor<f32>) -> tensor<f16>
  return
}

// -----

func.func @f() {
  // expected-error @below {{(C1) result 0 is tensor<i32>, but must hold i64}}
  %y = scalar.world.rank : tensor<i32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C1) the peer must hold integers, not f32}}
  scalar.world.send %x to %x : tensor<f32>, tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C2) result 0 is tensor<1xf32>, but must have the shape []}}
  %y = scalar.world.broadcast %x root 0 : (tensor<f32>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C2) result 0 is tensor<f32>, but must have the shape [?]}}
  %y = scalar.world.all_gather %x : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @below {{(C2) result 0 is tensor<2x2xf32>, but must have the shape [?, 3]}}
  %y = scalar.world.scatter %x root 0 : (tensor<4x3xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error @below {{(C2) result 0 is tensor<2xf32>, but must have the shape [4]}}
  %y = scalar.world.all_to_all %x : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{(C2) result 0 is tensor<2xi64>, but must have the shape []}}
  %y = scalar.world.size : tensor<2xi64>
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %peer: tensor<i32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%old: f32):
    // expected-error @below {{(C3) it cannot run for each element of linalg.generic}}
    scalar.world.send %x to %peer : tensor<4xf32>, tensor<i32>
    linalg.yield %old : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C4) 'prod' is not one of sum, max, min}}
  %y = scalar.world.reduce "prod" %x root 0 : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{(C5) the root is -1, but ranks count from 0}}
  %y = scalar.world.gather %x root -1 : (tensor<f32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error @below {{(C5) the peer has the shape [2], not [] or [1]}}
  %y = scalar.world.receive from %x : (tensor<2xi32>) -> tensor<f32>
  return
}

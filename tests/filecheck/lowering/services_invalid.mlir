// RUN: narrowcast-opt %s -p lower-to-cpu --split-input-file --verify-diagnostics

// expected-error @below {{narrowcast.service must be a string, on a function from tensors, and an index for each dynamic size}}
func.func private @s(tensor<f32>) -> tensor<?xf32> attributes {narrowcast.service = "all_gather"}
func.func @main(%x: tensor<f32>) {
  %y = func.call @s(%x) : (tensor<f32>) -> tensor<?xf32>
  return
}

// -----

// expected-error @below {{to at most one tensor}}
func.func private @s() -> i64 attributes {narrowcast.service = "rank"}
func.func @main() {
  %y = func.call @s() : () -> i64
  return
}

// -----

// expected-error @below {{narrowcast.service must be a string}}
func.func private @s() attributes {narrowcast.service}
func.func @main() {
  func.call @s() : () -> ()
  return
}

// -----

func.func private @s(tensor<4xf32>, tensor<i32>) attributes {narrowcast.service = "send"}
func.func @main(%x: tensor<4xf32>, %peer: tensor<i32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%old: f32):
    // expected-error @below {{a service cannot be called for each element of a tensor}}
    func.call @s(%x, %peer) : (tensor<4xf32>, tensor<i32>) -> ()
    linalg.yield %old : f32
  } -> tensor<4xf32>
  return
}

// RUN: narrowcast-opt %s -p 'lower-to-cpu{cpu=haswell}' --split-input-file --verify-diagnostics

func.func @main(%a: i32) -> i32 {
  // expected-error @below {{arith.mului_extended cannot be compiled}}
  %low, %high = arith.mului_extended %a, %a : i32
  return %high : i32
}

// -----

// expected-error @below {{the type tensor<4xi7> cannot be compiled}}
func.func @main(%a: tensor<4xi7>) {
  return
}

// -----

// expected-error @below {{the type tensor<*xf32> cannot be compiled}}
func.func @main(%a: tensor<*xf32>) {
  return
}

// -----

func.func @main(%a: i64) -> i64 {
  // expected-error @below {{the type i128 cannot be compiled}}
  %wide = arith.extsi %a : i64 to i128
  return %a : i64
}

// -----

// The back end trusts its own ops, so a user's program may not hold them.
func.func @main(%a: tensor<4xf32>, %i: index) -> f32 {
  // expected-error @below {{machine.read cannot be compiled}}
  %x = machine.read %a[%i : index] : tensor<4xf32> -> f32
  return %x : f32
}

// -----

func.func @main(%a: tensor<4xf32>) -> tensor<4xf32> {
  %b = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%a : tensor<4xf32>) {
  ^bb0(%x: f32):
    // expected-error @below {{tensor.splat makes a tensor for each element of another}}
    %inner = tensor.splat %x : tensor<2xf32>
    linalg.yield %x : f32
  } -> tensor<4xf32>
  return %b : tensor<4xf32>
}

// -----

func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  // expected-error @below {{of operand 0 is not affine in the loops}}
  %c = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod -2)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%a : tensor<?xf32>) outs(%b : tensor<?xf32>) {
  ^bb0(%x: f32, %y: f32):
    linalg.yield %x : f32
  } -> tensor<?xf32>
  return %c : tensor<?xf32>
}

// -----

func.func private @elsewhere()

func.func @main() {
  // expected-error @below {{@elsewhere has no body to compile}}
  func.call @elsewhere() : () -> ()
  return
}

// -----

// expected-error @below {{@main calls itself}}
func.func @main() {
  func.call @main() : () -> ()
  return
}

// -----

// expected-error @below {{a function must be one block; use scf for branches}}
func.func @main() {
  cf.br ^end
^end:
  return
}

// -----

func.func @main() {
  // expected-error @below {{scf.execute_region has several blocks; use scf for branches}}
  "scf.execute_region"() ({
    cf.br ^end
  ^end:
    scf.yield
  }) : () -> ()
  return
}

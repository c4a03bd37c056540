// RUN: narrowcast-opt %s --split-input-file --verify-diagnostics

func.func @f(%n: index) {
  // expected-error @below {{(C1) the body must take one index per size}}
  machine.nest [%n, %n] {
  ^bb0(%i: index):
    machine.yield
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(C1) the body must take one index per size}}
  machine.nest [%n] {
  ^bb0(%i: i32):
    machine.yield
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(C2) the body must yield one element for each result}}
  %y = machine.nest [%n] -> tensor<?xf32> {
  ^bb0(%i: index):
    machine.yield
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(C2) the body must yield one element for each result}}
  %y = machine.nest [%n] -> tensor<?xf32> {
  ^bb0(%i: index):
    machine.yield %i : index
  }
  return
}

// -----

func.func @f(%n: index, %a: f32) {
  // expected-error @below {{(C1) the body must take one index per size, then what it carries}}
  %y = machine.reduce [%n] from %a : f32 -> f32 {
  ^bb0(%i: index):
    machine.yield %a : f32
  }
  return
}

// -----

func.func @f(%n: index, %a: f32) {
  // expected-error @below {{(C2) the body must yield one element for each result}}
  %y = machine.reduce [%n] from %a : f32 -> f32 {
  ^bb0(%i: index, %total: f32):
    machine.yield %i : index
  }
  return
}

// -----

func.func @f(%n: index, %a: f32, %w: memref<?xf32>) {
  // expected-error @below {{(C1) the body must take one index per size}}
  %y = machine.contract [%n, %n] column %n of %w[%n] width 8 group 1 : memref<?xf32> -> f32 {
  ^bb0(%k: index):
    machine.yield %a : f32
  }
  return
}

// -----

func.func @f(%i: index, %x: tensor<2x3xf32>) {
  // expected-error @below {{(C1) a tensor takes one index per dimension, and a buffer one}}
  %y = machine.read %x[%i : index] : tensor<2x3xf32> -> f32
  return
}

// -----

func.func @f(%i: index, %x: memref<2x3xf32>) {
  // expected-error @below {{(C1) a tensor takes one index per dimension, and a buffer one}}
  %y = machine.read %x[%i, %i : index, index] : memref<2x3xf32> -> f32
  return
}

// -----

func.func @f(%i: index, %x: memref<?xf32>) {
  // expected-error @below {{(C2) memref<?xf32> does not hold vector<8xi32>}}
  %y = machine.read %x[%i : index] : memref<?xf32> -> vector<8xi32>
  return
}

// -----

func.func @f(%i: index, %x: memref<?xf32>, %a: f64) {
  // expected-error @below {{(C2) memref<?xf32> does not hold f64}}
  machine.write %a, %x[%i : index] : f64 -> memref<?xf32>
  return
}

// -----

func.func @f(%a: i8) {
  // expected-error @below {{(C1) the result must be a vector}}
  %y = machine.lanewise "arith.extsi"(%a) : (i8) -> i32
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(C1) the body must take two indices}}
  machine.parallel [%n] work %n share 1 far %n {
  ^bb0(%first: index):
    machine.yield
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(C1) the body must take two indices and yield nothing}}
  machine.parallel [%n] work %n share 1 far %n {
  ^bb0(%first: index, %last: index):
    machine.yield %n : index
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @below {{(C2) the share must be positive}}
  machine.parallel [%n] work %n share 0 far %n {
  ^bb0(%first: index, %last: index):
    machine.yield
  }
  return
}

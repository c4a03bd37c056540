// RUN: narrowcast-opt %s -p simplify | filecheck %s

func.func @constants(%n: index, %x: f32) -> (index, index, f32) {
  %two = arith.constant 2 : index
  %one = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %three = arith.addi %two, %one : index
  %same = arith.muli %one, %n : index
  %unused = arith.muli %n, %n : index
  %y = arith.addf %x, %zero : f32
  return %three, %same, %y : index, index, f32
}

// Adding 0.0 turns -0.0 into 0.0, so it stays.
// CHECK-LABEL: func.func @constants
// CHECK-NEXT:  %zero = arith.constant 0.0
// CHECK-NEXT:  %[[THREE:.*]] = arith.constant 3 : index
// CHECK-NEXT:  %y = arith.addf %x, %zero
// CHECK-NEXT:  func.return %[[THREE]], %n, %y

func.func @loop(%n: index, %x: f32, %out: memref<?xf32>) {
  machine.nest [%n] {
  ^bb0(%i: index):
    %square = arith.mulf %x, %x : f32
    %again = arith.mulf %x, %x : f32
    %before = machine.read %out[%i : index] : memref<?xf32> -> f32
    machine.write %again, %out[%i : index] : f32 -> memref<?xf32>
    %after = machine.read %out[%i : index] : memref<?xf32> -> f32
    %sum = arith.addf %before, %after : f32
    machine.write %sum, %out[%i : index] : f32 -> memref<?xf32>
    machine.yield
  }
  return
}

// The product is computed once, before the loop. A buffer may change, so both reads stay.
// CHECK-LABEL: func.func @loop
// CHECK-NEXT:  %square = arith.mulf %x, %x
// CHECK-NEXT:  machine.nest
// CHECK-NEXT:  (%i: index):
// CHECK-NEXT:    %before = machine.read
// CHECK-NEXT:    machine.write %square,
// CHECK-NEXT:    %after = machine.read
// CHECK-NEXT:    arith.addf %before, %after

func.func @branches(%c: i1, %x: f32) -> f32 {
  %true = arith.constant true
  cf.assert %true, "always holds"
  cf.assert %c, "may fail"
  %y = scf.if %c -> f32 {
    %z = scf.if %true -> f32 {
      %root = math.sqrt %x : f32
      scf.yield %root : f32
    } else {
      scf.yield %x : f32
    }
    scf.yield %z : f32
  } else {
    scf.yield %x : f32
  }
  return %y : f32
}

// What only one branch needs stays in that branch.
// CHECK-LABEL: func.func @branches
// CHECK-NEXT:  cf.assert %c, "may fail"
// CHECK-NEXT:  scf.if %c
// CHECK-NEXT:    %[[ROOT:.*]] = math.sqrt %x
// CHECK-NEXT:    scf.yield %[[ROOT]]

func.func @parallel(%n: index, %v: f32, %out: memref<?xf32>) {
  %little = arith.constant 1999 : index
  %enough = arith.constant 2000 : index
  machine.parallel [%n] work %little share 1000 far %n {
  ^bb0(%first: index, %last: index):
    machine.write %v, %out[%last : index] : f32 -> memref<?xf32>
    machine.yield
  }
  machine.parallel [%n] work %enough share 1000 far %n {
  ^bb0(%first: index, %last: index):
    %twice = arith.addf %v, %v : f32
    machine.write %twice, %out[%first : index] : f32 -> memref<?xf32>
    machine.yield
  }
  return
}

// Too little work for two threads runs in place. A body keeps its scalars, to have few captures.
// CHECK-LABEL: func.func @parallel
// CHECK-NOT:   machine.parallel
// CHECK:       machine.write %v, %out[%n :
// CHECK-NEXT:  machine.parallel[%n] work %enough
// CHECK:         %twice = arith.addf

// RUN: narrowcast-opt %s -p plan-memory | filecheck %s

func.func @slots(%n: index, %i: index, %v: f32) {
  %four = arith.constant 4 : index
  %a = machine.alloc [%n] : memref<?xf32>
  %b = machine.alloc [%n] : memref<?xf32>
  machine.write %v, %a[%i : index] : f32 -> memref<?xf32>
  %small = machine.alloc [%four] : memref<?xf32>
  %c = machine.alloc [%n] : memref<?xf32>
  machine.write %v, %b[%i : index] : f32 -> memref<?xf32>
  machine.write %v, %c[%i : index] : f32 -> memref<?xf32>
  return
}

// %c takes over from %a. A small buffer goes on the stack, so it cannot.
// CHECK-LABEL: func.func @slots
// CHECK:       %a = machine.alloc slot 0
// CHECK:       %b = machine.alloc slot 1
// CHECK:       %small = machine.alloc slot 2
// CHECK:       %c = machine.alloc slot 0

func.func @loop(%n: index, %one: index, %v: f32) {
  %outer = machine.alloc [%n] : memref<?xf32>
  scf.for %i = %one to %n step %one {
    machine.write %v, %outer[%i : index] : f32 -> memref<?xf32>
    %fixed = machine.alloc [%n] : memref<?xf32>
    %growing = machine.alloc [%i] : memref<?xf32>
    machine.write %v, %fixed[%i : index] : f32 -> memref<?xf32>
  }
  %result = machine.result 0 [%n] : memref<?xf32>
  return
}

// The next trip needs %outer again, so nothing in the loop may take its slot.
// Only a trip needs %fixed, so without any it is empty.
// CHECK-LABEL: func.func @loop
// CHECK-NEXT:  %outer = machine.alloc slot 0
// CHECK-NEXT:  %[[RUNS:.*]] = arith.cmpi slt, %one, %n
// CHECK-NEXT:  %[[ZERO:.*]] = arith.constant 0
// CHECK-NEXT:  %[[SIZE:.*]] = arith.select %[[RUNS]], %n, %[[ZERO]]
// CHECK-NEXT:  %fixed = machine.alloc slot 1[%[[SIZE]]]
// CHECK-NEXT:  %result = machine.result 0
// CHECK-NEXT:  scf.for
// CHECK:         %growing = machine.alloc slot 2

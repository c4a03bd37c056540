// RUN: narrowcast-opt < %s | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | filecheck %s --check-prefix GENERIC
// RUN: narrowcast-opt %s --print-op-generic --print-no-properties | filecheck %s --check-prefix FLAT
// RUN: narrowcast-opt %s -p canonicalize,cse --print-between-passes --time-passes 2> %t | filecheck %s --check-prefix BETWEEN
// RUN: filecheck %s --check-prefix TIME < %t
// RUN: narrowcast-opt %s -p canonicalize --print-debuginfo | filecheck %s --check-prefix PLACE
// RUN: not narrowcast-opt %s --no-implicit-module 2>&1 | filecheck %s --check-prefix EXPLICIT

func.func @main(%x_2: i32) -> (i32, i32) {
  %one = arith.constant 1 : i32
  %two = arith.addi %one, %one : i32 loc("m.py":7:9)
  %sum = arith.addi %x_2, %two : i32 loc("m.py":8:9)
  return %two, %sum : i32, i32
}

// CHECK:    %sum = arith.addi %x_2, %two : i32{{$}}
// GENERIC:  %one = "arith.constant"() <{value = 1 : i32}> : () -> i32
// FLAT:     %one = "arith.constant"() {value = 1 : i32} : () -> i32
// BETWEEN:  IR after canonicalize:
// BETWEEN:  arith.constant 2
// BETWEEN-NOT: IR after
// BETWEEN:  arith.constant 2
// TIME:     Pass canonicalize took
// TIME:     Pass cse took
// PLACE:    arith.constant 2 : i32 loc("m.py":7:9)
// PLACE:    arith.addi {{.*}} loc("m.py":8:9)
// EXPLICIT: error: expected one builtin.module around all operations

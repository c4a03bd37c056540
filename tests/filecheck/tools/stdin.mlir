// RUN: narrowcast-opt < %s | filecheck %s
%one = arith.constant 1 : i32
// CHECK: %one = arith.constant 1 : i32

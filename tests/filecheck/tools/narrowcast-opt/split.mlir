// RUN: not narrowcast-opt %s --split-input-file 2> %t | filecheck %s
// RUN: filecheck %s --check-prefix ERROR < %t
// RUN: narrowcast-opt %s --split-input-file --parsing-diagnostics | filecheck %s --check-prefixes CHECK,ERROR
// -----
%first = arith.constant 1 : i8
// CHECK: %first
// -----
%bad = tensor.empty() : tensor<4xf32
%next = arith.constant 1 : i8
// ERROR: split.mlir:9:1: error: {{.*}}'>'
// -----
%last = arith.constant 1 : i8
// CHECK: %last

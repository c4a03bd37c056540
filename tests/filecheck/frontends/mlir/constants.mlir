// RUN: narrowcast-opt %s | filecheck %s
// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s

%inf = arith.constant dense<[0x7F800000, 1.0]> : tensor<2xf32>
// CHECK: dense<[0x7F800000, 1.000000e+00]> : tensor<2xf32>
%zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
// CHECK: dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf32>
%same = arith.constant dense<[[2, 2], [2, 2]]> : tensor<2x2xi8>
// CHECK: dense<2> : tensor<2x2xi8>
%commented = arith.constant dense<[1e-1, // a > b: c
                                   2]> : tensor<2xf64>
// CHECK: dense<[1.000000e-01, 2.000000e+00]> : tensor<2xf64>
%bits = arith.constant dense<"0x05"> : tensor<3xi1>
// CHECK: dense<[true, false, true]> : tensor<3xi1>
%bytes = arith.constant dense<"0x00FF01"> : tensor<3xi1>
// CHECK: dense<[false, true, true]> : tensor<3xi1>
%empty = arith.constant dense<> : tensor<2x0xf32>
// CHECK: dense<> : tensor<2x0xf32>
%blob = arith.constant dense_resource<weights> : tensor<2xf32>
// CHECK: dense<[1.000000e+00, -2.000000e+00]> : tensor<2xf32>
// CHECK-NOT: dialect_resources

{-#
  dialect_resources: { builtin: { weights: "0x040000000000803F000000C0" } },
  external_resources: { mlir_reproducer: { verify_each: true } }
#-}

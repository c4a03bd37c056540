// RUN: narrowcast-opt %s -p 'introduce-jitter{names="a,pair:1,pair:0,pair:2,a:0,unused,carried,term,s" amount=1e-5}' > %t
// RUN: filecheck %s --input-file %t

// The spelling of the options does not matter, and stock xdsl-opt reads them too.
// RUN: narrowcast-opt %s -p 'introduce-jitter{names=s,term,carried,unused,"pair:*",a amount=1.0e-5}' | filecheck %s
// RUN: xdsl-opt %s -p 'introduce-jitter{names="a,s" amount=1e-5}' | filecheck %s --check-prefix=STOCK
// STOCK: %s_jittered = arith.addf %s, %amount : f16
// STOCK: %a_jittered = linalg.generic

// RUN: narrowcast-opt %s -p introduce-jitter | filecheck %s --check-prefix=NOTHING
// NOTHING:     @results
// NOTHING-NOT: jittered

// RUN: narrowcast-opt %s -p 'introduce-jitter{names="s,carried" amount=70000}' 2>&1 | filecheck %s --check-prefix=LARGE
// LARGE: remark: the amount 70000.0 is inf in f16
// RUN: narrowcast-opt %s -p 'introduce-jitter{names=s amount=1e-9}' 2>&1 | filecheck %s --check-prefix=SMALL
// SMALL: remark: the amount 1e-09 is 0.0 in f16

// CHECK-LABEL: @results
func.func @results(%x: tensor<?x2xf32>, %s: f16) -> (tensor<?x2xf32>, f16) {
  // CHECK-NEXT: %amount = arith.constant 1.001360e-05 : f16
  // CHECK-NEXT: %s_jittered = arith.addf %s, %amount : f16

  // A value that is named twice gets one addition.
  // CHECK-NEXT: %a = arith.negf %x
  // CHECK-NEXT: %[[AMOUNT:.*]] = arith.constant 1.000000e-05 : f32
  // CHECK:      %[[ROWS:.*]] = tensor.dim %a,
  // CHECK-NEXT: tensor.empty(%[[ROWS]]) : tensor<?x2xf32>
  // CHECK-NEXT: %a_jittered = linalg.generic {{.*}} ins(%a : tensor<?x2xf32>)
  // CHECK-NEXT: ^bb0(%[[ELEMENT:.*]]: f32, %{{.*}}: f32):
  // CHECK-NEXT: arith.addf %[[ELEMENT]], %[[AMOUNT]] : f32
  // CHECK-NEXT: linalg.yield
  // CHECK-NEXT: }
  %a = arith.negf %x : tensor<?x2xf32>

  // CHECK-NEXT: %unused = arith.mulf %a_jittered, %a_jittered
  %unused = arith.mulf %a, %a : tensor<?x2xf32>

  // The results of one op share a constant for each dtype.
  // CHECK-NEXT: %[[FIRST:.*]], %[[SECOND:.*]], %[[THIRD:.*]] = "test.op"
  // CHECK-NEXT: %[[WIDE:.*]] = arith.constant 1.000000e-05 : f64
  // CHECK-NEXT: %three_0_jittered = arith.addf %[[FIRST]], %[[WIDE]]
  // CHECK-NEXT: %three_1_jittered = arith.addf %[[SECOND]], %[[WIDE]]
  // CHECK-NEXT: %[[BRAIN:.*]] = arith.constant {{.*}} : bf16
  // CHECK-NEXT: %three_2_jittered = arith.addf %[[THIRD]], %[[BRAIN]]
  // CHECK-NEXT: "test.op"(%three_0_jittered, %three_1_jittered, %three_2_jittered)
  %three:3 = "test.op"() : () -> (f64, f64, bf16) loc("pair")
  "test.op"(%three#0, %three#1, %three#2) : (f64, f64, bf16) -> ()

  // CHECK-NEXT: func.return %a_jittered, %s_jittered
  return %a, %s : tensor<?x2xf32>, f16
}

// CHECK-LABEL: @regions
func.func @regions(%n: index, %start: f32, %x: tensor<4xf32>, %zero: tensor<f32>) {
  // CHECK-NEXT: scf.for
  // CHECK-NEXT: arith.constant
  // CHECK-NEXT: %carried_jittered = arith.addf %carried,
  // CHECK-NEXT: scf.yield %carried_jittered
  %last = scf.for %i = %n to %n step %n iter_args(%carried = %start) -> (f32) {
    scf.yield %carried : f32
  }
  // CHECK:      linalg.reduce
  // CHECK:      %term_jittered = arith.addf %term,
  // CHECK-NEXT: %new = arith.addf %sum, %term_jittered
  %total = "linalg.reduce"(%x, %zero) <{dimensions = array<i64: 0>}> ({
  ^bb0(%term: f32, %sum: f32):
    %new = arith.addf %sum, %term : f32
    linalg.yield %new : f32
  }) : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
  return
}

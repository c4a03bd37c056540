// RUN: rm -f %t

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=hiden}' 2>> %t
// CHECK: introduce-jitter: nothing is named 'hiden'; did you mean 'hidden'

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names="z*"}' 2>> %t
// CHECK: nothing is named 'z*'

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names="hidden:1"}' 2>> %t
// CHECK: 'hidden' has no result 1

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=count}' 2>> %t
// CHECK: m.py:3:1: error: cannot jitter 'count': it is tensor<4xi32>, not a scalar or a tensor of f16, bf16, f32, f64

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names="co*"}' 2>> %t
// CHECK: cannot jitter 'co*': it is tensor<4xi32>

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=buffer}' 2>> %t
// CHECK: cannot jitter 'buffer': it is memref<4xf32>, not a scalar or a tensor

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=unranked amount=1}' 2>> %t
// CHECK: cannot jitter 'unranked': it is tensor<*xf32>; run infer-types first

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names="*"}' 2>> %t
// CHECK: cannot jitter '*': it is tensor<*xf32>; run infer-types first

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=untyped}' 2>> %t
// CHECK: cannot jitter 'untyped': it is tensor<4x!amp.unknown>; run infer-types first

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=element}' 2>> %t
// CHECK: cannot jitter 'element': the body of linalg.transpose is fixed

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=hidden seed-argument=x}' 2>> %t
// CHECK: @main has an argument 'x'; choose another seed-argument

// RUN: not narrowcast-opt %s -p 'introduce-jitter{names=outside seed-argument=seed}' 2>> %t
// CHECK: seed-argument needs the named values to be in a function

// RUN: not narrowcast-opt %s -p 'introduce-jitter{amount=much}' 2>> %t
// CHECK: amount must be a number, not 'much'

// RUN: not narrowcast-opt %s -p 'introduce-jitter{amount=true}' 2>> %t
// CHECK: amount must be a number, not True

// RUN: not narrowcast-opt %s -p 'introduce-jitter{amount=inf}' 2>> %t
// CHECK: amount must be finite, not inf

// RUN: not narrowcast-opt %s -p 'introduce-jitter{amount=1 seed=1}' 2>> %t
// CHECK: amount adds a constant; dtype, seed and seed-argument are for random errors

// RUN: not narrowcast-opt %s -p 'introduce-jitter{dtype=i8}' 2>> %t
// CHECK: dtype must be one of f16, bf16, f32, f64, not 'i8'

// RUN: not narrowcast-opt %s -p 'introduce-jitter{seed=9223372036854775808}' 2>> %t
// CHECK: seed must be an integer that fits i64

// RUN: not narrowcast-opt %s -p 'introduce-jitter{seed-argument=""}' 2>> %t
// CHECK: seed-argument must be a name

// RUN: not narrowcast-opt %s -p 'introduce-jitter{seed=1 seed-argument=seed}' 2>> %t
// CHECK: give seed or seed-argument, not both

// RUN: filecheck %s --input-file %t

%outside = arith.constant 1.0 : f32

func.func @main(%x: tensor<4xf32>, %buffer: memref<4xf32>, %unranked: tensor<*xf32>,
                %untyped: tensor<4x!amp.unknown>) {
  %hidden = arith.negf %x : tensor<4xf32>
  %count = arith.constant dense<1> : tensor<4xi32> loc("m.py":3:1)
  %same = "linalg.transpose"(%x, %hidden) <{permutation = array<i64: 0>}> ({
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  }) : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

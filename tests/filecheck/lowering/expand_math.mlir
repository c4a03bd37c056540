// RUN: narrowcast-opt %s -p expand-math | filecheck %s
// RUN: narrowcast-opt %s -p 'expand-math{fma=false}' | filecheck %s --check-prefix=PLAIN
// RUN: narrowcast-opt %s -p 'expand-math{min-max=true}' | filecheck %s --check-prefix=LIMITS

func.func @functions(%x: vector<8xf32>) -> vector<8xf32> {
  %a = math.tanh %x : vector<8xf32>
  %b = math.exp %a : vector<8xf32>
  %c = math.log %b : vector<8xf32>
  %d = math.erf %c : vector<8xf32>
  %e = math.rsqrt %d : vector<8xf32>
  return %e : vector<8xf32>
}

// CHECK-LABEL: func.func @functions
// CHECK-NOT:   math.{{tanh|exp|log|erf|rsqrt}}
// CHECK:       %[[ROOT:.*]] = math.sqrt
// CHECK:       arith.divf %{{.*}}, %[[ROOT]]
// PLAIN-NOT:   math.fma

func.func @double(%x: f64) -> f64 {
  %y = math.tanh %x : f64
  return %y : f64
}

// The approximations are only good enough for f32.
// CHECK-LABEL: func.func @double
// CHECK-NEXT:  %y = math.tanh %x : f64

func.func @contraction(%a: f32, %b: f32, %c: f32) -> (f32, f32) {
  %loose = arith.mulf %a, %b fastmath<contract> : f32
  %fused = arith.addf %loose, %c fastmath<contract> : f32
  %strict = arith.mulf %a, %c : f32
  %apart = arith.addf %strict, %b fastmath<contract> : f32
  return %fused, %apart : f32, f32
}

// Both the product and the sum must allow it.
// CHECK-LABEL: func.func @contraction
// CHECK-NEXT:  math.fma %a, %b, %c
// CHECK-NEXT:  %strict = arith.mulf
// CHECK-NEXT:  %apart = arith.addf
// PLAIN:       %fused = arith.addf %loose, %c

func.func @division(%a: i32, %b: i32) -> i32 {
  %floor = arith.floordivsi %a, %b : i32
  return %floor : i32
}

// CHECK-LABEL: func.func @division
// CHECK:       %[[QUOTIENT:.*]] = arith.divsi %a, %b
// CHECK:       arith.select %{{.*}}, %{{.*}}, %[[QUOTIENT]]

func.func @limits(%x: f32, %y: f32) -> (f32, f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %six = arith.constant 6.0 : f32
  %above = arith.cmpf ogt, %x, %six : f32
  %below = arith.cmpf olt, %x, %six : f32
  %negative = arith.cmpf olt, %x, %zero : f32
  %least = arith.select %above, %six, %x : f32
  %most = arith.select %below, %six, %x : f32
  %other = arith.select %above, %six, %y : f32
  %keeps_sign = arith.select %negative, %zero, %x : f32
  return %least, %most, %other, %keeps_sign : f32, f32, f32, f32
}

// CHECK-LABEL:  func.func @limits
// CHECK:        %least = arith.select
// LIMITS-LABEL: func.func @limits
// LIMITS:       arith.minimumf %x, %six
// LIMITS-NEXT:  arith.maximumf %x, %six
// LIMITS-NEXT:  %other = arith.select
// LIMITS-NEXT:  %keeps_sign = arith.select

func.func @sine(%x: vector<8xf32>) -> vector<8xf32> {
  %y = math.sin %x : vector<8xf32>
  return %y : vector<8xf32>
}

// The long reduction of the angle runs only if some lane is large.
// CHECK-LABEL: func.func @sine
// CHECK-NOT:   math.roundeven
// CHECK:       vector.bitcast %{{.*}} : vector<8xi1> to vector<1xi8>
// CHECK:       scf.if
// CHECK:         math.roundeven

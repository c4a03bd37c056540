// RUN: narrowcast-opt --print-debuginfo %s | filecheck %s
// RUN: narrowcast-opt --print-debuginfo %s | narrowcast-opt --print-debuginfo | filecheck %s

func.func @f(%x: f32 loc(#argument), %n: index) {
  %plain = arith.negf %x : f32
  %given = arith.negf %x : f32 loc("m.py":7:9)
  %named = arith.negf %x : f32 loc("/rnn/LSTM é")
  %later = arith.negf %x : f32 loc(#later)
  %fused = arith.negf %x : f32 loc(fused<"why">["m.py":1:2 to 3:4, "m.py":5])
  scf.for %i = %n to %n step %n {
  }
  return
}
#argument = loc("m.py":1:1)
#later = loc(callsite(#argument at "m.py":2:2))

// CHECK: %x: f32 loc("m.py":1:1), %n: index loc("{{.*}}locations.mlir":4:1)
// CHECK: %plain = {{.*}} loc("{{.*}}locations.mlir":5:12)
// CHECK: %given = {{.*}} loc("m.py":7:9)
// CHECK: %named = {{.*}} loc("/rnn/LSTM \C3\A9")
// CHECK: %later = {{.*}} loc(callsite("m.py":1:1 at "m.py":2:2))
// CHECK: %fused = {{.*}} loc(fused<"why">["m.py":1:2, "m.py":5:0])
// CHECK: } loc("{{.*}}locations.mlir":10:3)

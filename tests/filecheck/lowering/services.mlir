// RUN: narrowcast-opt %s -p inline-calls,convert-to-nests,simplify | filecheck %s
// RUN: narrowcast-opt %s -p inline-calls,convert-to-nests,bufferize | narrowcast-opt | filecheck %s --check-prefix=BUFFERS
// RUN: narrowcast-opt %s -t llvm | filecheck %s --check-prefix=LLVM

func.func private @unused() -> tensor<i64> attributes {narrowcast.service = "rank"}
func.func private @gather(tensor<2xf32>, index) -> tensor<?xf32> attributes {narrowcast.service = "all_gather"}

// Nothing uses the results, and the calls stay.
// CHECK-NOT: @unused
// CHECK:     func.func private @gather
// CHECK:     cf.assert {{.*}} a size is negative
// CHECK:     machine.host "gather"(%x) [%n] : (tensor<2xf32>) -> tensor<?xf32>
// CHECK:     machine.host "gather"(%odd) [%n] : (tensor<2xf32>) -> tensor<?xf32>

// A packed input is passed as it is, and one with gaps is copied.
// BUFFERS:      %[[OUT:.*]] = machine.alloc
// BUFFERS-NOT:  machine.nest
// BUFFERS:      machine.host "gather"(%x, %[[OUT]]) [%{{.*}}, %{{.*}}] : (memref<2xf32>, memref<?xf32>) -> ()
// BUFFERS:      %[[COPY:.*]] = machine.alloc
// BUFFERS:      machine.nest
// BUFFERS:      machine.host "gather"(%[[COPY]],

// LLVM-COUNT-2: call ptr @"host.gather"(ptr
// LLVM:         declare ptr @"host.gather"(ptr
func.func @main(%x: tensor<2xf32>, %y: tensor<4xf32>, %n: index) {
  %a = func.call @gather(%x, %n) : (tensor<2xf32>, index) -> tensor<?xf32>
  %odd = tensor.extract_slice %y[1] [2] [2] : tensor<4xf32> to tensor<2xf32>
  %b = func.call @gather(%odd, %n) : (tensor<2xf32>, index) -> tensor<?xf32>
  return
}

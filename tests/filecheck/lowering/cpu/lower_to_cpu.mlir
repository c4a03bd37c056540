// RUN: narrowcast-opt %s -p 'lower-to-cpu{cpu=znver4}' | narrowcast-opt | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: narrowcast-opt %s -p 'lower-to-cpu{cpu=generic}' | filecheck %s --check-prefixes=CHECK,PORTABLE
// RUN: narrowcast-opt %s -p 'lower-to-cpu{cpu=haswell}' | filecheck %s --check-prefix=GONE

func.func @main(%a: tensor<?x4xi8>, %c: tensor<?x4xi32>) -> tensor<?x4xi32> {
  %b = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 16]]> : tensor<4x4xi8>
  %d = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<?x4xi8>, tensor<4x4xi8>) outs(%c : tensor<?x4xi32>) {
  ^bb0(%x: i8, %w: i8, %sum: i32):
    %data = arith.extui %x : i8 to i32
    %weight = arith.extsi %w : i8 to i32
    %product = arith.muli %data, %weight : i32
    %new = arith.addi %sum, %product : i32
    linalg.yield %new : i32
  } -> tensor<?x4xi32>
  return %d : tensor<?x4xi32>
}

// VNNI:         builtin.module attributes {narrowcast.cpu = "znver4"}
// PORTABLE:     builtin.module attributes {narrowcast.cpu = "generic"}
// CHECK:        func.func @main(%a: memref<?x4xi8>, %c: memref<?x4xi32>) {
// CHECK-DAG:    cf.assert {{.*}} differ in size"
// CHECK-DAG:    machine.data : memref<?xi8>
// CHECK-DAG:    %[[RESULT:.*]] = machine.result 0
// CHECK-DAG:    machine.alloc slot
// VNNI:         machine.instruction "llvm.x86.avx512.vpdpbusd.512"
// PORTABLE-NOT: machine.instruction
// CHECK:        machine.write %{{.*}}, %[[RESULT]][{{.*}} : vector<4xi32>

// GONE-NOT: {{ = linalg\.| = tensor\.|machine\.nest|machine\.reduce|machine\.contract}}
// GONE:     func.return

// RUN: narrowcast-opt %s -p 'lower-to-cpu{cpu=znver4}' -t llvm | filecheck %s --check-prefixes=CHECK,VNNI
// Without the pass, the module is lowered for this machine.
// RUN: narrowcast-opt %s -t llvm | filecheck %s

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

// A pointer for each argument, followed by its dynamic sizes; then `allocate` and its context.
// CHECK-DAG: define ptr @"narrowcast.main"(ptr %{{[^,]*}}, i64 %{{[^,]*}}, ptr %{{[^,]*}}, i64 %{{[^,]*}}, ptr (ptr, i64, ptr)* %{{[^,]*}}, ptr %{{[^,]*}})
// The text stands alone: it holds the packed weights and the messages.
// CHECK-DAG: constant [{{.*}} x i8] c"\01\05\09\0d\02\06\0a\0e{{.*}}", align 64
// CHECK-DAG: constant [{{.*}} x i8] c"{{.*}}emit.mlir:7:{{.*}} differ in size\00"
// VNNI-DAG:  call <16 x i32> @"llvm.x86.avx512.vpdpbusd.512"(<16 x i32> %{{.*}}, <64 x i8> %{{.*}}, <64 x i8> %{{.*}})
// VNNI-DAG:  "target-features"="{{.*}}+avx512vnni

// A function's name cannot clash with those of another one's helpers.
func.func @main.release() {
  return
}

// CHECK-DAG: define ptr @"narrowcast.main.release"(ptr (ptr, i64, ptr)* %

// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=znver4},fold-constants' | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=haswell},fold-constants' | filecheck %s --check-prefixes=CHECK,AVX2

func.func @bytes(%a: tensor<2x4xi8>, %c: tensor<2x4xi32>) -> tensor<2x4xi32> {
  %b = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 16]]> : tensor<4x4xi8>
  %d = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<2x4xi8>, tensor<4x4xi8>) outs(%c : tensor<2x4xi32>) {
  ^bb0(%x: i8, %w: i8, %sum: i32):
    %data = arith.extui %x : i8 to i32
    %weight = arith.extsi %w : i8 to i32
    %product = arith.muli %data, %weight : i32
    %new = arith.addi %sum, %product : i32
    linalg.yield %new : i32
  } -> tensor<2x4xi32>
  return %d : tensor<2x4xi32>
}

// Each column's four terms lie together, and zeros fill the vector.
// CHECK-LABEL: func.func @bytes
// CHECK:       %[[PANELS:.*]] = arith.constant dense<{{\[+}}1, 5, 9, 13], [2, 6, 10, 14], [3, 7, 11, 15], [4, 8, 12, 16], [0, 0, 0, 0]
// VNNI:        machine.contract{{.*}} of %[[PANELS]][{{.*}}] width 16 group 4 : {{.*}} -> i32
// VNNI-NEXT:   index):
// VNNI-NEXT:     %[[BYTE:.*]] = machine.read %a[
// VNNI-NEXT:     machine.yield %[[BYTE]] : i8
// AVX2 takes signed data, so it is lowered by 128.
// AVX2:        arith.xori
// AVX2:        machine.contract{{.*}} of %[[PANELS]][{{.*}}] width 8 group 4 : {{.*}} -> i32
// CHECK-NOT:   machine.reduce

func.func @signed_bytes(%a: tensor<2x4xi8>, %c: tensor<2x4xi32>) -> tensor<2x4xi32> {
  %b = arith.constant dense<[[1, 2, 3, 4], [5, 6, 7, 8], [9, 10, 11, 12], [13, 14, 15, 16]]> : tensor<4x4xi8>
  %d = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<2x4xi8>, tensor<4x4xi8>) outs(%c : tensor<2x4xi32>) {
  ^bb0(%x: i8, %w: i8, %sum: i32):
    %data = arith.extsi %x : i8 to i32
    %weight = arith.extsi %w : i8 to i32
    %product = arith.muli %data, %weight : i32
    %new = arith.addi %sum, %product : i32
    linalg.yield %new : i32
  } -> tensor<2x4xi32>
  return %d : tensor<2x4xi32>
}

// VNNI gets the data raised by 128, and -128 times each column's sum makes up for that.
// CHECK-LABEL: func.func @signed_bytes
// VNNI-DAG:    arith.xori
// VNNI-DAG:    arith.constant dense<[-3584, -4096, -4608, -5120]>
// AVX2-NOT:    dense<[-3584
// CHECK:       machine.contract

func.func @weights_as_argument(%a: tensor<7x5xf32>, %b: tensor<5x64xf32>, %c: tensor<7x64xf32>) -> tensor<7x64xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<7x5xf32>, tensor<5x64xf32>) outs(%c : tensor<7x64xf32>) -> tensor<7x64xf32>
  return %d : tensor<7x64xf32>
}

// CHECK-LABEL: func.func @weights_as_argument
// CHECK:       %[[PACKED:.*]] = machine.nest
// CHECK:         machine.read %b[
// VNNI:        machine.contract{{.*}} of %[[PACKED]][{{.*}}] width 64 group 1
// AVX2:        machine.contract{{.*}} of %[[PACKED]][{{.*}}] width 32 group 1

func.func @used_once(%a: tensor<1x5xf32>, %b: tensor<5x64xf32>, %c: tensor<1x64xf32>) -> tensor<1x64xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<1x5xf32>, tensor<5x64xf32>) outs(%c : tensor<1x64xf32>) -> tensor<1x64xf32>
  return %d : tensor<1x64xf32>
}

func.func @one_column(%a: tensor<7x5xf32>, %b: tensor<5x1xf32>, %c: tensor<7x1xf32>) -> tensor<7x1xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<7x5xf32>, tensor<5x1xf32>) outs(%c : tensor<7x1xf32>) -> tensor<7x1xf32>
  return %d : tensor<7x1xf32>
}

// Packing would not repay itself.
// CHECK-LABEL: func.func @used_once
// CHECK-NOT:   machine.contract
// CHECK:       machine.reduce
// CHECK-LABEL: func.func @one_column
// CHECK-NOT:   machine.contract
// CHECK:       machine.reduce

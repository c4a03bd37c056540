// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=znver4},fold-constants,bufferize,tile-contractions{cpu=znver4}' | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=haswell},fold-constants,bufferize,tile-contractions{cpu=haswell}' | filecheck %s --check-prefixes=CHECK,AVX2

func.func @bytes(%a: tensor<6x32xi8>, %c: tensor<6x64xi32>) -> tensor<6x64xi32> {
  %b = arith.constant dense<3> : tensor<32x64xi8>
  %d = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<6x32xi8>, tensor<32x64xi8>) outs(%c : tensor<6x64xi32>) {
  ^bb0(%x: i8, %w: i8, %sum: i32):
    %data = arith.extui %x : i8 to i32
    %weight = arith.extsi %w : i8 to i32
    %product = arith.muli %data, %weight : i32
    %new = arith.addi %sum, %product : i32
    linalg.yield %new : i32
  } -> tensor<6x64xi32>
  return %d : tensor<6x64xi32>
}

// 6 rows by 4 vectors of sums stay in registers. The epilogue then adds them to %c.
// CHECK-LABEL:   func.func @bytes
// CHECK-NOT:     machine.contract
// VNNI:          scf.for {{.*}} iter_args
// VNNI-COUNT-24:   machine.instruction "llvm.x86.avx512.vpdpbusd.512"
// VNNI-NOT:        machine.instruction
// AVX2:            machine.instruction "llvm.x86.avx2.pmadd.ub.sw"
// AVX2:            machine.instruction "llvm.x86.avx2.pmadd.wd"
// CHECK:           scf.yield
// VNNI:          machine.write %{{.*}}, %[[TILE:[0-9]+]][{{.*}} : vector<16xi32>
// AVX2:          machine.write %{{.*}}, %[[TILE:[0-9]+]][{{.*}} : vector<8xi32>
// CHECK:         machine.nest
// CHECK-DAG:       machine.read %[[TILE]][{{.*}} -> i32
// CHECK-DAG:       machine.read %c[

func.func @floats(%a: tensor<2x1024xf32>, %b: tensor<1024x256xf32>, %c: tensor<2x256xf32>) -> tensor<2x256xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<2x1024xf32>, tensor<1024x256xf32>) outs(%c : tensor<2x256xf32>) -> tensor<2x256xf32>
  return %d : tensor<2x256xf32>
}

// Weights too large for the nearest caches are prefetched.
// CHECK-LABEL: func.func @floats
// CHECK:       machine.prefetch
// VNNI:        math.fma {{.*}} : vector<16xf32>
// AVX2:        math.fma {{.*}} : vector<8xf32>

func.func @no_contraction(%a: tensor<7x5xf32>, %b: tensor<5x1xf32>, %c: tensor<7x1xf32>) -> tensor<7x1xf32> {
  %d = linalg.matmul ins(%a, %b : tensor<7x5xf32>, tensor<5x1xf32>) outs(%c : tensor<7x1xf32>) -> tensor<7x1xf32>
  return %d : tensor<7x1xf32>
}

// CHECK-LABEL: func.func @no_contraction
// CHECK-NOT:   vector<
// CHECK:       machine.reduce
// CHECK-NOT:   vector<

// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=haswell},fold-constants,bufferize,tile-contractions{cpu=haswell}' | filecheck %s

func.func @merged(%a: tensor<5x2048xi8>, %c: tensor<5x8xi32>) -> tensor<5x8xi32> {
  %b = arith.constant dense<3> : tensor<2048x8xi8>
  %d = linalg.matmul ins(%a, %b : tensor<5x2048xi8>, tensor<2048x8xi8>) outs(%c : tensor<5x8xi32>) -> tensor<5x8xi32>
  return %d : tensor<5x8xi32>
}

// Four rows become three of 16 bits, and the fifth becomes magnitudes and masks. Weights this small
// let 1,024 terms be summed before the rows are separated.
// CHECK-LABEL:   func.func @merged
// CHECK-COUNT-3:   machine.write {{.*}} : i16 ->
// CHECK:           math.absi
// CHECK:           arith.constant 1024 : index
// CHECK-COUNT-12:  machine.instruction "llvm.x86.avx2.pmadd.wd"
// CHECK-NOT:       machine.instruction
// CHECK:           arith.fptosi
// CHECK:           machine.instruction "llvm.x86.avx2.pmadd.ub.sw"

func.func @large_weights(%a: tensor<4x2048xi8>, %c: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %b = arith.constant dense<-128> : tensor<2048x8xi8>
  %d = linalg.matmul ins(%a, %b : tensor<4x2048xi8>, tensor<2048x8xi8>) outs(%c : tensor<4x8xi32>) -> tensor<4x8xi32>
  return %d : tensor<4x8xi32>
}

// CHECK-LABEL:   func.func @large_weights
// CHECK-NOT:       math.absi
// CHECK:           arith.constant 448 : index
// CHECK-NOT:       pmadd.ub.sw

func.func @few_terms(%a: tensor<4x32xi8>, %c: tensor<4x8xi32>) -> tensor<4x8xi32> {
  %b = arith.constant dense<3> : tensor<32x8xi8>
  %d = linalg.matmul ins(%a, %b : tensor<4x32xi8>, tensor<32x8xi8>) outs(%c : tensor<4x8xi32>) -> tensor<4x8xi32>
  return %d : tensor<4x8xi32>
}

// CHECK-LABEL:   func.func @few_terms
// CHECK-NOT:       : i16
// CHECK:           machine.instruction "llvm.x86.avx2.pmadd.ub.sw"

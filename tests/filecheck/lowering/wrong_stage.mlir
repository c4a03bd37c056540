// RUN: not narrowcast-opt %s -p bufferize 2>&1 | filecheck %s --check-prefix=NESTS
// RUN: not narrowcast-opt %s -p 'convert-to-nests,vectorize{cpu=haswell}' 2>&1 | filecheck %s --check-prefix=BUFFERS
// RUN: not narrowcast-opt %s -p 'convert-to-nests,tile-contractions{cpu=haswell}' 2>&1 | filecheck %s --check-prefix=BUFFERS
// RUN: not narrowcast-opt %s -p 'lower-to-cpu{cpu=zen4}' 2>&1 | filecheck %s --check-prefix=CPU

func.func @main(%a: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %b = linalg.matmul ins(%a, %a : tensor<8x8xf32>, tensor<8x8xf32>) outs(%a : tensor<8x8xf32>) -> tensor<8x8xf32>
  return %b : tensor<8x8xf32>
}

// NESTS:   wrong_stage.mlir:7:{{.*}} error: linalg.matmul remains: {{.*}}convert-to-nests first
// BUFFERS: wrong_stage.mlir:7:{{.*}} error: {{.*}} run bufferize first
// CPU:     error: unknown cpu 'zen4'; try one of znver4

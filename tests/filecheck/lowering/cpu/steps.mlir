// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,pack-weights{cpu=haswell},fold-constants,bufferize,tile-contractions{cpu=haswell parallel=true},simplify' | filecheck %s

func.func @recurrence(%x: tensor<8x64xf32>, %gx: tensor<8x768xf32>, %h: tensor<8x384xf32>, %n: index) -> tensor<8x384xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %w = arith.constant dense<0.5> : tensor<64x768xf32>
  %r = arith.constant dense<0.5> : tensor<384x384xf32>
  %last:2 = scf.for %chunk = %zero to %n step %one iter_args(%a = %h, %old = %gx) -> (tensor<8x384xf32>, tensor<8x768xf32>) {
    %sums = linalg.matmul ins(%x, %w : tensor<8x64xf32>, tensor<64x768xf32>) outs(%old : tensor<8x768xf32>) -> tensor<8x768xf32>
    %gate = tensor.extract_slice %sums[0, 384] [8, 384] [1, 1] : tensor<8x768xf32> to tensor<8x384xf32>
    %end = scf.for %step = %zero to %n step %one iter_args(%b = %a) -> tensor<8x384xf32> {
      %next = linalg.matmul ins(%b, %r : tensor<8x384xf32>, tensor<384x384xf32>) outs(%gate : tensor<8x384xf32>) -> tensor<8x384xf32>
      scf.yield %next : tensor<8x384xf32>
    }
    scf.yield %end, %sums : tensor<8x384xf32>, tensor<8x768xf32>
  }
  return %last#0 : tensor<8x384xf32>
}

// Only the inner product is a step, with a step's small share. The outer one's strips are shared out
// by their columns within a gate, so that those of both gates go to one thread.
// CHECK-LABEL: func.func @recurrence
// CHECK:       machine.parallel{{.*}} share 2000000 far
// CHECK:         machine.data {{.*}} dense<[0, 2, 4, 1, 3, 5]>
// CHECK:       machine.parallel{{.*}} share 600000 far

func.func @few_units(%x: tensor<8x16xf32>, %gx: tensor<8x256xf32>, %h: tensor<8x128xf32>, %n: index) -> tensor<8x128xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %w = arith.constant dense<0.5> : tensor<16x256xf32>
  %r = arith.constant dense<0.5> : tensor<128x128xf32>
  %last:2 = scf.for %chunk = %zero to %n step %one iter_args(%a = %h, %old = %gx) -> (tensor<8x128xf32>, tensor<8x256xf32>) {
    %sums = linalg.matmul ins(%x, %w : tensor<8x16xf32>, tensor<16x256xf32>) outs(%old : tensor<8x256xf32>) -> tensor<8x256xf32>
    %gate = tensor.extract_slice %sums[0, 128] [8, 128] [1, 1] : tensor<8x256xf32> to tensor<8x128xf32>
    %end = scf.for %step = %zero to %n step %one iter_args(%b = %a) -> tensor<8x128xf32> {
      %next = linalg.matmul ins(%b, %r : tensor<8x128xf32>, tensor<128x128xf32>) outs(%gate : tensor<8x128xf32>) -> tensor<8x128xf32>
      scf.yield %next : tensor<8x128xf32>
    }
    scf.yield %end, %sums : tensor<8x128xf32>, tensor<8x256xf32>
  }
  return %last#0 : tensor<8x128xf32>
}

// These steps have too little work for each result to bring it back from a distant core.
// CHECK-LABEL: func.func @few_units
// CHECK:       %[[NONE:\w+]] = arith.constant 0 : index
// CHECK:       machine.parallel{{.*}} share 600000 far %[[NONE]] {

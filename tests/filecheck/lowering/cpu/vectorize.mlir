// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,bufferize,vectorize{cpu=znver4}' | filecheck %s --check-prefixes=CHECK,WIDE
// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,bufferize,vectorize{cpu=haswell}' | filecheck %s --check-prefixes=CHECK,NARROW
// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,bufferize,vectorize{cpu=neoverse-n1}' | filecheck %s --check-prefix=NEON

func.func @dynamic(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = arith.negf %x : tensor<?xf32>
  return %y : tensor<?xf32>
}

// Whole vectors come first, and then the rest under a mask.
// CHECK-LABEL: func.func @dynamic
// CHECK-NOT:   machine.nest
// CHECK:       scf.for
// CHECK:         machine.read %x[%{{.*}} : index] : memref<?xf32> -> vector<
// CHECK:       scf.for
// WIDE:          machine.read %x[%{{.*}} : index] if(%[[MASK:.*]] : vector<16xi1>)
// NARROW:        machine.read %x[%{{.*}} : index] if(%[[MASK:.*]] : vector<8xi1>)
// CHECK:         machine.write {{.*}} if(%[[MASK]] :

// Without masks, the rest takes single vectors and then single lanes.
// NEON-LABEL: func.func @dynamic
// NEON:       machine.read %x[%{{.*}} : index] : memref<?xf32> -> vector<16xf32>
// NEON:       machine.read %x[%{{.*}} : index] : memref<?xf32> -> vector<4xf32>
// NEON:       machine.read %x[%{{.*}} : index] : memref<?xf32> -> vector<1xf32>

func.func @strided(%x: tensor<15xf32>) -> tensor<5xf32> {
  %some = tensor.extract_slice %x[0] [5] [3] : tensor<15xf32> to tensor<5xf32>
  %y = arith.negf %some : tensor<5xf32>
  return %y : tensor<5xf32>
}

// A short static size needs no loop and no mask.
// CHECK-LABEL: func.func @strided
// CHECK-NOT:   scf.for
// CHECK:       machine.read %x[%{{.*}} : vector<5xindex>] : memref<15xf32> -> vector<5xf32>
// CHECK:       machine.write %{{.*}} : index] : vector<5xf32>

func.func @every_other(%x: tensor<7xf32>) -> tensor<4xf32> {
  %even = tensor.extract_slice %x[0] [4] [2] : tensor<7xf32> to tensor<4xf32>
  return %even : tensor<4xf32>
}

// CHECK-LABEL:   func.func @every_other
// CHECK-COUNT-2: machine.read %x[%{{.*}} : index] : memref<7xf32> -> vector<4xf32>
// CHECK:         vector.shuffle {{.*}} [0, 2, 5, 7]

func.func @transposed(%x: tensor<20x30xf32>, %y: tensor<30x20xf32>) -> tensor<30x20xf32> {
  %z = linalg.transpose ins(%x : tensor<20x30xf32>) outs(%y : tensor<30x20xf32>) permutation = [1, 0]
  return %z : tensor<30x20xf32>
}

// CHECK-LABEL:    func.func @transposed
// CHECK-COUNT-8:  machine.read %x[%{{.*}} : index] : memref<20x30xf32> -> vector<8xf32>
// CHECK-COUNT-24: vector.shuffle
// CHECK-COUNT-8:  machine.write %{{.*}} : index] : vector<8xf32>

func.func @sum(%x: tensor<1024xf32>, %start: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce ins(%x : tensor<1024xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%term: f32, %total: f32) {
      %new = arith.addf %total, %term : f32
      linalg.yield %new : f32
    }
  return %y : tensor<f32>
}

// CHECK-LABEL: func.func @sum
// CHECK:       scf.for {{.*}} -> (vector<
// CHECK:       vector.shuffle
// CHECK:       vector.extract

func.func @maximum(%x: tensor<1024xf32>, %start: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce { arith.maximumf } ins(%x : tensor<1024xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %y : tensor<f32>
}

// x86 has no instruction for this, so it compares the bits as integers.
// CHECK-LABEL: func.func @maximum
// CHECK:       scf.for {{.*}} -> (vector<{{\d+}}xi32>)
// CHECK:         arith.maxsi
// CHECK-NOT:   arith.maximumf
// NEON-LABEL:  func.func @maximum
// NEON:        scf.for {{.*}} -> (vector<16xf32>)
// NEON:          arith.maximumf

func.func @in_order(%x: tensor<1024xf32>, %start: tensor<f32>) -> tensor<f32> {
  %y = linalg.reduce ins(%x : tensor<1024xf32>) outs(%start : tensor<f32>) dimensions = [0]
    (%term: f32, %total: f32) {
      %new = arith.subf %term, %total : f32
      linalg.yield %new : f32
    }
  return %y : tensor<f32>
}

// These terms cannot be reordered.
// CHECK-LABEL: func.func @in_order
// CHECK:       scf.for {{.*}} -> (f32)
// CHECK-NOT:   vector<

func.func @chosen_stride(%x: tensor<?xf32>, %runs: i1) -> tensor<8xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %stride = arith.select %runs, %one, %zero : index
  %empty = tensor.empty() : tensor<8xf32>
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      outs(%empty : tensor<8xf32>) {
  ^body(%old: f32):
    %i = linalg.index 0 : index
    %at = arith.muli %i, %stride : index
    %element = tensor.extract %x[%at] : tensor<?xf32>
    linalg.yield %element : f32
  } -> tensor<8xf32>
  return %y : tensor<8xf32>
}

// A stride of 1 or 0 takes a load or a broadcast, and no gather.
// CHECK-LABEL: func.func @chosen_stride
// CHECK:       scf.if
// CHECK-NEXT:    machine.read %x[%{{.*}} : index] {{.*}} -> vector<8xf32>
// CHECK:       else
// CHECK-NEXT:    machine.read %x[%{{.*}} : index] {{.*}} -> f32
// CHECK-NEXT:    vector.broadcast

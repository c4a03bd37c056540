// RUN: narrowcast-opt %s -p 'convert-to-nests,simplify,fuse-views,pack-weights{cpu=haswell},fold-constants,bufferize,join-loops,share-work{cpu=haswell},tile-contractions{cpu=haswell parallel=true},simplify,plan-memory' | filecheck %s

func.func @small(%x: tensor<1000xf32>, %a: tensor<2x16xf32>, %b: tensor<16x32xf32>, %c: tensor<2x32xf32>) -> (tensor<1000xf32>, tensor<2x32xf32>) {
  %y = math.tanh %x : tensor<1000xf32>
  %d = linalg.matmul ins(%a, %b : tensor<2x16xf32>, tensor<16x32xf32>) outs(%c : tensor<2x32xf32>) -> tensor<2x32xf32>
  return %y, %d : tensor<1000xf32>, tensor<2x32xf32>
}

// CHECK-LABEL: func.func @small
// CHECK-NOT:   machine.parallel

func.func @middling(%x: tensor<64000xf32>) -> tensor<64000xf32> {
  %y = math.tanh %x : tensor<64000xf32>
  return %y : tensor<64000xf32>
}

// It repays no thread on a distant core.
// CHECK-LABEL: func.func @middling
// CHECK:       %[[NONE:\w+]] = arith.constant 0 : index
// CHECK:       machine.parallel{{.*}} far %[[NONE]] {

func.func @bounded(%x: tensor<1000xf32>, %n: index) -> tensor<?xf32> {
  %most = arith.constant 1000 : index
  %size = arith.minsi %n, %most : index
  %some = tensor.extract_slice %x[0] [%size] [1] : tensor<1000xf32> to tensor<?xf32>
  %y = math.tanh %some : tensor<?xf32>
  return %y : tensor<?xf32>
}

// CHECK-LABEL: func.func @bounded
// CHECK-NOT:   machine.parallel

func.func @long(%x: tensor<640001xf32>) -> tensor<640001xf32> {
  %y = math.tanh %x : tensor<640001xf32>
  return %y : tensor<640001xf32>
}

// Along the lanes, the units are 64 elements.
// CHECK-LABEL: func.func @long
// CHECK:       %[[UNITS:\w+]] = arith.constant 10001 : index
// CHECK:       machine.parallel[%[[UNITS]]] work
// CHECK-NEXT:  (%[[FIRST:\w+]]: index, %[[LAST:\w+]]: index):
// CHECK-NEXT:    %[[START:\w+]] = arith.muli %[[FIRST]],
// CHECK-NEXT:    %[[END:\w+]] = arith.muli %[[LAST]],
// CHECK-NEXT:    %[[STOP:\w+]] = arith.minsi %[[END]],
// CHECK-NEXT:    %[[SIZE:\w+]] = arith.subi %[[STOP]], %[[START]]
// CHECK-NEXT:    machine.nest[%[[SIZE]]]
// CHECK-NEXT:    (%[[I:\w+]]: index):
// CHECK-NEXT:      %[[AT:\w+]] = arith.addi %[[START]], %[[I]]
// CHECK-NEXT:      machine.read %x[%[[AT]] :

func.func @rows(%x: tensor<?x500xf32>, %start: tensor<?xf32>) -> tensor<?xf32> {
  %y = linalg.reduce ins(%x : tensor<?x500xf32>) outs(%start : tensor<?xf32>) dimensions = [1]
    (%term: f32, %sum: f32) {
      %new = arith.addf %term, %sum : f32
      linalg.yield %new : f32
    }
  return %y : tensor<?xf32>
}

// The work is worked out at run time, and each sum stays whole.
// CHECK-LABEL: func.func @rows
// CHECK:       %[[TERMS:\w+]] = arith.constant 500 : index
// CHECK:       %[[WORK:\w+]] = arith.muli %[[ROWS:\w+]],
// CHECK:       machine.parallel[%[[ROWS]]] work %[[WORK]]
// CHECK:         machine.nest
// CHECK:           machine.reduce[%[[TERMS]]]

func.func @transpose(%x: tensor<?x?xf32>, %out: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %y = linalg.transpose ins(%x : tensor<?x?xf32>) outs(%out : tensor<?x?xf32>) permutation = [1, 0]
  return %y : tensor<?x?xf32>
}

// Either size may be 1, so the axis is chosen at run time.
// CHECK-LABEL:  func.func @transpose
// CHECK:        machine.parallel
// CHECK-COUNT-4:  arith.select
// CHECK:          machine.nest

func.func @product(%a: tensor<1x512xf32>, %c: tensor<1x8192xf32>) -> tensor<1x8192xf32> {
  %b = arith.constant dense<3.0> : tensor<512x8192xf32>
  %d = linalg.matmul ins(%a, %b : tensor<1x512xf32>, tensor<512x8192xf32>) outs(%c : tensor<1x8192xf32>) -> tensor<1x8192xf32>
  return %d : tensor<1x8192xf32>
}

// Each thread has a tile of its own.
// CHECK-LABEL: func.func @product
// CHECK-NOT:   machine.alloc
// CHECK:       machine.parallel
// CHECK:         machine.alloc slot 0 stack
// CHECK:         math.fma

func.func @independent(%x: tensor<100xf32>, %steps: index) -> tensor<2x100xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %empty = tensor.empty() : tensor<2x100xf32>
  %y = scf.for %d = %zero to %two step %one iter_args(%all = %empty) -> (tensor<2x100xf32>) {
    %last = scf.for %t = %zero to %steps step %one iter_args(%h = %x) -> (tensor<100xf32>) {
      %next = math.tanh %h : tensor<100xf32>
      scf.yield %next : tensor<100xf32>
    }
    %more = tensor.insert_slice %last into %all[%d, 0] [1, 100] [1, 1] : tensor<100xf32> into tensor<2x100xf32>
    scf.yield %more : tensor<2x100xf32>
  }
  return %y : tensor<2x100xf32>
}

// Each trip goes to a thread, with its own state.
// CHECK-LABEL: func.func @independent
// CHECK:       machine.parallel[%two] work %{{\w+}} share {{\d+}} far %{{\w+}} inner
// CHECK-NEXT:  (%[[FROM:\w+]]: index, %[[TO:\w+]]: index):
// CHECK:         machine.alloc
// CHECK:         scf.for %d = %[[FROM]] to %[[TO]]
// CHECK:           scf.for %t
// CHECK-NOT:         machine.parallel

func.func @repeated(%x: tensor<?xf32>, %steps: index) -> tensor<?xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %y = scf.for %t = %zero to %steps step %one iter_args(%h = %x) -> (tensor<?xf32>) {
    %next = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        outs(%h : tensor<?xf32>) {
    ^body(%old: f32):
      %new = math.tanh %old : f32
      linalg.yield %new : f32
    } -> tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}

// Each element depends on itself alone, so a thread takes its own through all the trips.
// CHECK-LABEL: func.func @repeated
// CHECK:       machine.parallel
// CHECK:       machine.parallel
// CHECK:         scf.for %t
// CHECK-NOT:       machine.parallel
// CHECK:           math.tanh

func.func @overlapping(%x: tensor<100xf32>, %steps: index) -> tensor<101xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %empty = tensor.empty() : tensor<101xf32>
  %y = scf.for %d = %zero to %two step %one iter_args(%all = %empty) -> (tensor<101xf32>) {
    %last = scf.for %t = %zero to %steps step %one iter_args(%h = %x) -> (tensor<100xf32>) {
      %next = math.tanh %h : tensor<100xf32>
      scf.yield %next : tensor<100xf32>
    }
    %more = tensor.insert_slice %last into %all[%d] [100] [1] : tensor<100xf32> into tensor<101xf32>
    scf.yield %more : tensor<101xf32>
  }
  return %y : tensor<101xf32>
}

// CHECK-LABEL: func.func @overlapping
// CHECK-NOT:   machine.parallel
// CHECK:       scf.for %d

func.func @dependent(%x: tensor<100xf32>, %steps: index) -> tensor<100xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %two = arith.constant 2 : index
  %y = scf.for %d = %zero to %two step %one iter_args(%first = %x) -> (tensor<100xf32>) {
    %last = scf.for %t = %zero to %steps step %one iter_args(%h = %first) -> (tensor<100xf32>) {
      %next = math.tanh %h : tensor<100xf32>
      scf.yield %next : tensor<100xf32>
    }
    scf.yield %last : tensor<100xf32>
  }
  return %y : tensor<100xf32>
}

// CHECK-LABEL: func.func @dependent
// CHECK-NOT:   machine.parallel
// CHECK:       scf.for %d

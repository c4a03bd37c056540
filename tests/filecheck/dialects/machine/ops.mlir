// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | narrowcast-opt | filecheck %s
// RUN: narrowcast-opt %s --print-op-generic | filecheck %s --check-prefix=GENERIC

// CHECK-LABEL: func.func @nests
func.func @nests(%n: index, %x: tensor<?x?xf32>, %s: tensor<f32>, %out: memref<?xf32>) {
  // CHECK-NEXT: %y, %z = machine.nest[%n, %n] -> tensor<?x?xf32>, tensor<?x?xindex> {
  // CHECK-NEXT: (%i: index, %j: index):
  // CHECK-NEXT:   %v = machine.read %x[%j, %i : index, index] : tensor<?x?xf32> -> f32
  // CHECK-NEXT:   machine.yield %v, %i : f32, index
  // GENERIC: %y, %z = "machine.nest"(%n, %n)
  %y, %z = machine.nest [%n, %n] -> tensor<?x?xf32>, tensor<?x?xindex> {
  ^bb0(%i: index, %j: index):
    %v = machine.read %x[%j, %i : index, index] : tensor<?x?xf32> -> f32
    machine.yield %v, %i : f32, index
  }
  // CHECK:      %scalar = machine.nest[] -> tensor<f32> {
  // CHECK-NEXT:   %w = machine.read %s[] : tensor<f32> -> f32
  %scalar = machine.nest [] -> tensor<f32> {
    %w = machine.read %s[] : tensor<f32> -> f32
    machine.yield %w : f32
  }
  %one = arith.constant 1.0 : f32
  // CHECK:      machine.nest[%n] {
  // CHECK-NEXT: (%k: index):
  // CHECK-NEXT:   machine.write %one, %out[%k : index] : f32 -> memref<?xf32>
  // CHECK-NEXT:   machine.yield{{$}}
  machine.nest [%n] {
  ^bb0(%k: index):
    machine.write %one, %out[%k : index] : f32 -> memref<?xf32>
    machine.yield
  }
  return
}

// CHECK-LABEL: func.func @reduce
func.func @reduce(%n: index, %a: f32, %b: i32) {
  // CHECK-NEXT: %x, %y = machine.reduce[%n, %n] from %a, %b : f32, i32 -> f32, i32 {
  // CHECK-NEXT: (%i: index, %j: index, %p: f32, %q: i32):
  // CHECK-NEXT:   machine.yield %p, %q : f32, i32
  // GENERIC: "machine.reduce"(%n, %n, %a, %b) <{operandSegmentSizes = array<i32: 2, 2>}>
  %x, %y = machine.reduce [%n, %n] from %a, %b : f32, i32 -> f32, i32 {
  ^bb0(%i: index, %j: index, %p: f32, %q: i32):
    machine.yield %p, %q : f32, i32
  }
  return
}

// CHECK-LABEL: func.func @contract
func.func @contract(%n: index, %c: index, %o: index, %byte: i8, %panels: tensor<1x?x2x16x4xi8>, %flat: memref<?xi8>) {
  // CHECK-NEXT: %x, %y = machine.contract[%n] column %c of %panels[%o, %o, %o, %o, %o] width 16 group 4 : tensor<1x?x2x16x4xi8> -> i32, i32 {
  // CHECK-NEXT: (%k: index):
  // CHECK-NEXT:   machine.yield %byte : i8
  // GENERIC: "machine.contract"(%n, %panels, %o, %o, %o, %o, %o, %c) <{width = 16 : i64, group = 4 : i64, operandSegmentSizes = array<i32: 1, 1, 5, 1>}>
  %x, %y = machine.contract [%n] column %c of %panels[%o, %o, %o, %o, %o] width 16 group 4 : tensor<1x?x2x16x4xi8> -> i32, i32 {
  ^bb0(%k: index):
    machine.yield %byte : i8
  }
  // CHECK:      %z = machine.contract[%n] column %c of %flat[%o] width 8 group 4 : memref<?xi8> -> i32 {
  // CHECK:        machine.yield %byte, %byte : i8, i8
  %z = machine.contract [%n] column %c of %flat[%o] width 8 group 4 : memref<?xi8> -> i32 {
  ^bb0(%l: index):
    machine.yield %byte, %byte : i8, i8
  }
  return
}

// CHECK-LABEL: func.func @accesses
func.func @accesses(%m: memref<?xf32>, %i: index, %is: vector<8xindex>, %ok: i1, %oks: vector<8xi1>) {
  // CHECK-NEXT: %a = machine.read %m[%i : index] if(%ok : i1) : memref<?xf32> -> f32
  // CHECK-NEXT: %b = machine.read %m[%i : index] : memref<?xf32> -> vector<8xf32>
  // CHECK-NEXT: %c = machine.read %m[%is : vector<8xindex>] if(%oks : vector<8xi1>) : memref<?xf32> -> vector<8xf32>
  // CHECK-NEXT: machine.write %b, %m[%i : index] : vector<8xf32> -> memref<?xf32>
  // CHECK-NEXT: machine.write %c, %m[%is : vector<8xindex>] if(%oks : vector<8xi1>) : vector<8xf32> -> memref<?xf32>
  // CHECK-NEXT: machine.prefetch %m[%i] : memref<?xf32>
  // GENERIC: "machine.read"(%m, %i, %ok) <{operandSegmentSizes = array<i32: 1, 1, 1>}>
  // GENERIC: "machine.write"(%c, %m, %is, %oks)
  // GENERIC: "machine.prefetch"(%m, %i)
  %a = machine.read %m[%i : index] if (%ok : i1) : memref<?xf32> -> f32
  %b = machine.read %m[%i : index] : memref<?xf32> -> vector<8xf32>
  %c = machine.read %m[%is : vector<8xindex>] if (%oks : vector<8xi1>) : memref<?xf32> -> vector<8xf32>
  machine.write %b, %m[%i : index] : vector<8xf32> -> memref<?xf32>
  machine.write %c, %m[%is : vector<8xindex>] if (%oks : vector<8xi1>) : vector<8xf32> -> memref<?xf32>
  machine.prefetch %m[%i] : memref<?xf32>
  return
}

// CHECK-LABEL: func.func @buffers
func.func @buffers(%n: index) {
  // CHECK-NEXT: %a = machine.alloc[%n, %n] : memref<?xf32>
  // CHECK-NEXT: %b = machine.alloc slot 0[] : memref<?xi8>
  // CHECK-NEXT: %c = machine.result 1[%n] : memref<?xi32>
  // CHECK-NEXT: %d = machine.data : memref<?xi8> = dense<{{\[\[}}1, 2], [3, -4]]> : tensor<2x2xi8>
  // GENERIC: "machine.alloc"(%n, %n) : (
  // GENERIC: "machine.alloc"() <{slot = 0 : i64}>
  // GENERIC: "machine.result"(%n) <{position = 1 : i64}>
  // GENERIC: "machine.data"() <{value = dense<
  %a = machine.alloc [%n, %n] : memref<?xf32>
  %b = machine.alloc slot 0 [] : memref<?xi8>
  %c = machine.result 1 [%n] : memref<?xi32>
  %d = machine.data : memref<?xi8> = dense<[[1, 2], [3, -4]]> : tensor<2x2xi8>
  return
}

// CHECK-LABEL: func.func @named
func.func @named(%sums: vector<16xi32>, %bytes: vector<64xi8>) {
  // CHECK-NEXT: %a = machine.lanewise "arith.cmpi"(%sums, %sums) {predicate = 2 : i64} : (vector<16xi32>, vector<16xi32>) -> vector<16xi1>
  // CHECK-NEXT: %b = machine.instruction "llvm.x86.avx512.vpdpbusd.512"(%sums, %bytes, %bytes) : (vector<16xi32>, vector<64xi8>, vector<64xi8>) -> vector<16xi32>
  // CHECK-NEXT: %index = arith.constant 3 : index
  // CHECK-NEXT: %c = machine.opaque %index
  // GENERIC: "machine.lanewise"(%sums, %sums) <{callee = "arith.cmpi"}> {predicate = 2 : i64}
  // GENERIC: "machine.instruction"(%sums, %bytes, %bytes) <{callee = "llvm.x86.avx512.vpdpbusd.512"}>
  %a = machine.lanewise "arith.cmpi"(%sums, %sums) {predicate = 2 : i64} : (vector<16xi32>, vector<16xi32>) -> vector<16xi1>
  %b = machine.instruction "llvm.x86.avx512.vpdpbusd.512"(%sums, %bytes, %bytes) : (vector<16xi32>, vector<64xi8>, vector<64xi8>) -> vector<16xi32>
  %index = arith.constant 3 : index
  %c = machine.opaque %index
  return
}

// CHECK-LABEL: func.func @parallel
func.func @parallel(%n: index, %work: index) {
  // CHECK-NEXT: machine.parallel[%n] work %work share 1000 far %n inner %n {
  // CHECK-NEXT: (%first: index, %last: index):
  // CHECK-NEXT:   machine.parallel[%last] work %work share 1 far %n {
  // GENERIC: "machine.parallel"(%n, %work, %n, %n) <{share = 1000 : i64}>
  machine.parallel [%n] work %work share 1000 far %n inner %n {
  ^bb0(%first: index, %last: index):
    machine.parallel [%last] work %work share 1 far %n {
    ^bb1(%from: index, %to: index):
      machine.yield
    }
    machine.yield
  }
  return
}

// CHECK: %all = machine.host "gather"(%x) [%n] : (tensor<2xf32>) -> tensor<?xf32>
func.func @host(%x: tensor<2xf32>, %n: index) {
  %all = machine.host "gather"(%x) [%n] : (tensor<2xf32>) -> tensor<?xf32>
  return
}

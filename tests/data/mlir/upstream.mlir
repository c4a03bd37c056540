// Upstream ops, one case per chunk. Each must survive a trip between narrowcast and upstream MLIR.
func.func @names(%x: tensor<?xi8> {narrowcast.name = "x", narrowcast.unsigned}, %n: i32)
    -> (tensor<?xi8> {narrowcast.name = "y"}, i32) attributes {llvm.emit_c_interface} {
  return %x, %n : tensor<?xi8>, i32
}
// -----
func.func @one_named_result(%x: f32) -> (f32 {narrowcast.name = "y"}) {
  return %x : f32
}
// -----
func.func private @declared(f32, i32) -> (f32 {a.c})
// -----
func.func private @"two results"(f32) -> (f32, i32)
func.func @calls(%x: f32) -> i32 {
  %r:2 = call @"two results"(%x) {a.b} : (f32) -> (f32, i32)
  return %r#1 : i32
}
// -----
module @named attributes {a.b = "café \"quoted\" \\ \n\t\00 日本語", "a.odd key é" = "\FF\FE"} {
  func.func @"é"(%ok: i1) {
    cf.assert %ok, "größe \"x\" must be ≥ 1\n" {a.b}
    return
  }
}
// -----
func.func @scalars() {
  %0 = arith.constant true
  %1 = arith.constant false
  %2 = arith.constant -128 : i8
  %3 = arith.constant 255 : i8
  %4 = arith.constant -9223372036854775808 : index
  %5 = arith.constant 0xFF800000 : f32
  %6 = arith.constant 0x7FC00001 : f32
  %7 = arith.constant 0x7C00 : f16
  %8 = arith.constant 0xFF80 : bf16
  %9 = arith.constant -0.0 : f32
  %10 = arith.constant 1.0e-45 : f32
  %11 = arith.constant 16777216.0 : f32
  %12 = arith.constant 0.1 : f64
  %13 = arith.constant {a.b} 6.0e-8 : f16
  return
}
// -----
func.func @tensors() {
  %0 = arith.constant dense<1.5> : tensor<f32>
  %1 = arith.constant dense<true> : tensor<i1>
  %2 = arith.constant dense<[true, false, true]> : tensor<3xi1>
  %3 = arith.constant dense<> : tensor<0xf32>
  %4 = arith.constant dense<> : tensor<2x0x3xi8>
  %5 = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %6 = arith.constant dense<[0x7F800000, 0x7FA00001, 1.0, 16777216.0]> : tensor<4xf32>
  %7 = arith.constant dense<0xFF80> : tensor<2x2xbf16>
  %8 = arith.constant dense<[[1, 255], [-3, 4]]> : tensor<2x2xi8>
  %9 = arith.constant dense<[1, -2]> : tensor<2xindex>
  %10 = arith.constant dense<"0x0000803F"> : tensor<200xf32>
  %11 = arith.constant dense<"0x0102030405060708090A0B0C0D0E0F"> : tensor<120xi1>
  %12 = arith.constant dense<"0xFF"> : tensor<120xi1>
  %13 = arith.constant dense<[0x7D01, 2.0]> : vector<2xf16>
  %14 = arith.constant dense<[[], []]> : tensor<2x0xf32>
  %15 = arith.constant dense<"0x05"> : tensor<3xi1>
  return
}
// -----
func.func @attributes() attributes {
    a.floats = array<f32: 1.0, 0x7F800000, 16777216.0, -0.0>, a.bools = array<i1: true, false>,
    a.none = array<i64>, a.unsigned = dense<[0, 255]> : tensor<2xui8>,
    a.complex = dense<[(1.0, 0x7F800000), (0.0, -0.0)]> : tensor<2xcomplex<f32>>} {
  return
}
// -----
func.func @float_flags(%a: f32, %b: f32, %t: tensor<4xf32>) {
  %0 = arith.addf %a, %b fastmath<contract> : f32
  %1 = arith.mulf %a, %b fastmath<fast> {a.b} : f32
  %2 = arith.divf %t, %t fastmath<nnan,ninf> : tensor<4xf32>
  %3 = arith.negf %a fastmath<nsz> : f32
  %4 = arith.cmpf olt, %a, %b fastmath<nnan> {a.b} : f32
  %5 = arith.maxnumf %a, %b fastmath<nnan> : f32
  %6 = arith.minimumf %a, %b : f32
  %7 = math.exp %a fastmath<afn> : f32
  %8 = math.fma %a, %b, %a fastmath<contract> : f32
  %9 = math.tanh %t : tensor<4xf32>
  %10 = math.roundeven %a : f32
  %11 = math.powf %a, %b {a.b} : f32
  return
}
// -----
func.func @integers(%a: i32, %b: i32, %c: i1) {
  %0 = arith.addi %a, %b overflow<nsw> : i32
  %1 = arith.muli %a, %b overflow<nsw, nuw> : i32
  %2 = arith.cmpi sle, %a, %b {a.b} : i32
  %3 = arith.select %c, %a, %b {a.b} : i32
  %4 = arith.ceildivsi %a, %b : i32
  %5:2 = arith.addui_extended %a, %b : i32, i1
  %6:2 = arith.mulsi_extended %a, %b : i32
  %7 = math.absi %a : i32
  %8 = arith.shli %a, %b : i32
  return
}
// -----
func.func @casts(%f: f32, %i: i32) {
  %0 = arith.truncf %f : f32 to f16
  %1 = arith.extf %f : f32 to f64
  %2 = arith.fptosi %f : f32 to i8
  %3 = arith.fptoui %f : f32 to i8
  %4 = arith.sitofp %i : i32 to f32
  %5 = arith.uitofp %i : i32 to f32
  %6 = arith.extui %i : i32 to i64
  %7 = arith.trunci %i : i32 to i8
  %8 = arith.index_cast %i : i32 to index
  %9 = arith.bitcast %f : f32 to i32
  return
}
// -----
func.func @generic(%x: tensor<?x4xf32>, %s: tensor<1xf32>, %o: tensor<?xf32>, %k: f32)
    -> (tensor<?xf32>, tensor<?xf32>) {
  %r:2 = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, 3 - j)>, affine_map<(i, j) -> (0)>,
                       affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>,
                       affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>],
      iterator_types = ["parallel", "reduction"], doc = "sums"}
      ins(%x, %s, %k, %x : tensor<?x4xf32>, tensor<1xf32>, f32, tensor<?x4xf32>)
      outs(%o, %o : tensor<?xf32>, tensor<?xf32>) attrs = {a.b} {
  ^bb0(%a: f32, %b: f32, %c: f32, %d: f32, %p: f32, %q: f32):
    %i = linalg.index 1 : index
    %sum = arith.addf %a, %p : f32
    linalg.yield %sum, %q : f32, f32
  } -> (tensor<?xf32>, tensor<?xf32>)
  return %r#0, %r#1 : tensor<?xf32>, tensor<?xf32>
}
// -----
func.func @affine_maps() attributes {a.b = [
    affine_map<(i, j)[n] -> (i floordiv 4, j mod 2, i * 16 + j - n, -i, (i + 1) ceildiv 2)>,
    affine_map<() -> ()>]} {
  return
}
// -----
func.func @fill_and_matmul(%a: tensor<?x4xf32>, %b: tensor<4x8xf32>, %n: index, %z: f32) {
  %e = tensor.empty(%n) : tensor<?x8xf32>
  %f = linalg.fill ins(%z : f32) outs(%e : tensor<?x8xf32>) -> tensor<?x8xf32>
  %m = linalg.matmul {a.b} ins(%a, %b : tensor<?x4xf32>, tensor<4x8xf32>)
      outs(%f : tensor<?x8xf32>) -> tensor<?x8xf32>
  return
}
// -----
func.func @mixed_matmul(%a: tensor<2x4xi8>, %b: tensor<4x8xi8>, %c: tensor<2x8xi32>) {
  %m = linalg.matmul ins(%a, %b : tensor<2x4xi8>, tensor<4x8xi8>)
      outs(%c : tensor<2x8xi32>) -> tensor<2x8xi32>
  return
}
// -----
func.func @half_matmul(%a: tensor<2x4xf16>, %b: tensor<4x8xf16>, %c: tensor<2x8xf32>) {
  %m = linalg.matmul ins(%a, %b : tensor<2x4xf16>, tensor<4x8xf16>)
      outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}
// -----
func.func @transposed_matmul(%a: tensor<2x4xf32>, %b: tensor<8x4xf32>, %c: tensor<2x8xf32>) {
  %m = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
      affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<2x4xf32>, tensor<8x4xf32>) outs(%c : tensor<2x8xf32>) -> tensor<2x8xf32>
  return
}
// -----
func.func @quantized_matmul(%a: tensor<2x4xi8>, %b: tensor<4x8xi8>, %z: i32, %c: tensor<2x8xi32>) {
  %m = linalg.quantized_matmul ins(%a, %b, %z, %z : tensor<2x4xi8>, tensor<4x8xi8>, i32, i32)
      outs(%c : tensor<2x8xi32>) -> tensor<2x8xi32>
  return
}
// -----
func.func @elementwise(%a: tensor<4xf32>, %c: tensor<4xi1>) {
  %0 = linalg.add ins(%a, %a : tensor<4xf32>, tensor<4xf32>) outs(%a : tensor<4xf32>) -> tensor<4xf32>
  %1 = linalg.max ins(%a, %a : tensor<4xf32>, tensor<4xf32>) outs(%a : tensor<4xf32>) -> tensor<4xf32>
  %2 = linalg.exp ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) -> tensor<4xf32>
  %3 = linalg.copy ins(%a : tensor<4xf32>) outs(%a : tensor<4xf32>) -> tensor<4xf32>
  %4 = linalg.select ins(%c, %a, %a : tensor<4xi1>, tensor<4xf32>, tensor<4xf32>)
      outs(%a : tensor<4xf32>) -> tensor<4xf32>
  return
}
// -----
func.func @transpose(%a: tensor<2x?xf32>, %t: tensor<?x2xf32>) {
  %0 = linalg.transpose ins(%a : tensor<2x?xf32>) outs(%t : tensor<?x2xf32>) permutation = [1, 0]
  return
}
// -----
func.func @broadcast(%a: tensor<2x?xf32>, %v: tensor<2xf32>) {
  %0 = linalg.broadcast ins(%v : tensor<2xf32>) outs(%a : tensor<2x?xf32>) dimensions = [1]
  return
}
// -----
func.func @reduce(%a: tensor<2x?xf32>, %v: tensor<2xf32>) {
  %0 = linalg.reduce ins(%a : tensor<2x?xf32>) outs(%v : tensor<2xf32>) dimensions = [1]
    (%x: f32, %sum: f32) {
      %square = arith.mulf %x, %x : f32
      %new = arith.addf %square, %sum : f32
      linalg.yield %new : f32
    }
  return
}
// -----
func.func @short_reduce(%a: tensor<2x?xf32>, %v: tensor<2xf32>) {
  %0 = linalg.reduce { arith.subf } ins(%a : tensor<2x?xf32>) outs(%v : tensor<2xf32>) dimensions = [1]
  return
}
// -----
func.func @slices(%t: tensor<?x?x8xf32>, %i: index, %n: index) {
  %0 = tensor.extract_slice %t[%i, 0, 2] [1, %n, 3] [1, 1, 2] : tensor<?x?x8xf32> to tensor<?x3xf32>
  %1 = tensor.insert_slice %0 into %t[%i, 0, 2] [1, %n, 3] [1, %i, 1] {a.b}
      : tensor<?x3xf32> into tensor<?x?x8xf32>
  return
}
// -----
func.func @expand(%t: tensor<?x8xf32>, %n: index, %s: tensor<f32>) {
  %0 = tensor.expand_shape %t [[0, 1], [2, 3]] output_shape [%n, 1, 2, 4]
      : tensor<?x8xf32> into tensor<?x1x2x4xf32>
  %1 = tensor.expand_shape %s [] output_shape [1] {a.b} : tensor<f32> into tensor<1xf32>
  return
}
// -----
func.func @collapse(%t: tensor<?x?x8xf32>, %s: tensor<1xf32>) {
  %0 = tensor.collapse_shape %t [[0, 1], [2]] : tensor<?x?x8xf32> into tensor<?x8xf32>
  %1 = tensor.collapse_shape %s [] {a.b} : tensor<1xf32> into tensor<f32>
  return
}
// -----
func.func @elements(%t: tensor<?x8xf32>, %i: index, %s: tensor<f32>) {
  %0 = tensor.dim %t, %i : tensor<?x8xf32>
  %1 = tensor.extract %t[%i, %i] : tensor<?x8xf32>
  %2 = tensor.extract %s[] : tensor<f32>
  %3 = tensor.insert %1 into %t[%i, %i] : tensor<?x8xf32>
  %4 = tensor.from_elements %1, %2 : tensor<2xf32>
  %5 = tensor.from_elements %1 : tensor<f32>
  %6 = tensor.cast %t : tensor<?x8xf32> to tensor<2x?xf32>
  %7 = tensor.empty() {a.b} : tensor<f32>
  return
}
// -----
func.func @splat(%x: f32, %n: index) {
  %0 = tensor.splat %x[%n] : tensor<?x2xf32>
  %1 = tensor.splat %x : tensor<2xf32>
  return
}
// -----
func.func @concat(%t: tensor<?x8xf32>) {
  %0 = tensor.concat dim(1) %t, %t : (tensor<?x8xf32>, tensor<?x8xf32>) -> tensor<?x16xf32>
  return
}
// -----
func.func @reshape(%t: tensor<?x8xf32>, %shape: tensor<3xindex>) {
  %0 = tensor.reshape %t(%shape) : (tensor<?x8xf32>, tensor<3xindex>) -> tensor<?x?x?xf32>
  return
}
// -----
func.func @pad(%t: tensor<?x8xf32>, %n: index, %z: f32) {
  %0 = tensor.pad %t low[0, 1] high[%n, 2] {
  ^bb0(%i: index, %j: index):
    tensor.yield %z : f32
  } : tensor<?x8xf32> to tensor<?x11xf32>
  return
}
// -----
func.func @loops(%n: index, %m: i32, %x: f32) {
  scf.for %i = %n to %n step %n {
  }
  %r:2 = scf.for %i = %m to %m step %m iter_args(%a = %x, %b = %n) -> (f32, index) : i32 {
    scf.yield %a, %b : f32, index
  } {a.b}
  return
}
// -----
func.func @branches(%c: i1, %x: f32) {
  scf.if %c {
  }
  scf.if %c {
    %0 = arith.negf %x : f32
  } else {
    %0 = arith.negf %x : f32
  } {a.b}
  %r = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %x : f32
  }
  return
}
// -----
func.func @while(%c: i1, %x: f32) {
  %r = scf.while (%a = %x) : (f32) -> f32 {
    scf.condition(%c) %a : f32
  } do {
  ^bb0(%b: f32):
    scf.yield %b : f32
  }
  return
}
// -----
func.func @regions(%i: index, %x: f32) {
  %0 = scf.execute_region -> f32 {
    scf.yield %x : f32
  }
  %1 = scf.index_switch %i -> f32
  case 2 {
    scf.yield %x : f32
  }
  default {
    scf.yield %x : f32
  }
  return
}
// -----
func.func @blocks(%c: i1, %x: i32) -> i32 {
  cf.br ^defines
^uses:
  cf.switch %late : i32, [default: ^done(%late : i32), 3: ^defines]
^defines:
  %late = arith.addi %x, %x : i32
  cf.cond_br %c, ^uses, ^done(%x : i32)
^done(%r: i32):
  return %r : i32
}

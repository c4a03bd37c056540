func.func @conv_nchw(%x: tensor<2x3x9x11xf32>, %w: tensor<5x3x3x3xf32>, %o: tensor<2x5x4x7xf32>) -> tensor<2x5x4x7xf32> {
  %r = linalg.conv_2d_nchw_fchw {dilations = dense<[1,2]> : tensor<2xi64>, strides = dense<[2,1]> : tensor<2xi64>} ins(%x, %w : tensor<2x3x9x11xf32>, tensor<5x3x3x3xf32>) outs(%o : tensor<2x5x4x7xf32>) -> tensor<2x5x4x7xf32>
  return %r : tensor<2x5x4x7xf32>
}
// -----
func.func @conv_nhwc(%x: tensor<2x9x11x3xf32>, %w: tensor<3x3x3x5xf32>, %o: tensor<2x7x9x5xf32>) -> tensor<2x7x9x5xf32> {
  %r = linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%x, %w : tensor<2x9x11x3xf32>, tensor<3x3x3x5xf32>) outs(%o : tensor<2x7x9x5xf32>) -> tensor<2x7x9x5xf32>
  return %r : tensor<2x7x9x5xf32>
}
// -----
func.func @conv_bytes(%x: tensor<2x9x11x3xi8>, %w: tensor<5x3x3x3xi8>, %o: tensor<2x7x9x5xi32>) -> tensor<2x7x9x5xi32> {
  %r = linalg.conv_2d_nhwc_fhwc {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %w : tensor<2x9x11x3xi8>, tensor<5x3x3x3xi8>) outs(%o : tensor<2x7x9x5xi32>) -> tensor<2x7x9x5xi32>
  return %r : tensor<2x7x9x5xi32>
}
// -----
func.func @conv_f16(%x: tensor<2x9x11x3xf16>, %w: tensor<5x3x3x3xf16>, %o: tensor<2x7x9x5xf32>) -> tensor<2x7x9x5xf32> {
  %r = linalg.conv_2d_nhwc_fhwc ins(%x, %w : tensor<2x9x11x3xf16>, tensor<5x3x3x3xf16>) outs(%o : tensor<2x7x9x5xf32>) -> tensor<2x7x9x5xf32>
  return %r : tensor<2x7x9x5xf32>
}
// -----
func.func @conv_fgchw(%x: tensor<2x2x3x9x11xf32>, %w: tensor<5x2x3x3x3xf32>, %o: tensor<2x2x5x7x9xf32>) -> tensor<2x2x5x7x9xf32> {
  %r = linalg.conv_2d_ngchw_fgchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %w : tensor<2x2x3x9x11xf32>, tensor<5x2x3x3x3xf32>) outs(%o : tensor<2x2x5x7x9xf32>) -> tensor<2x2x5x7x9xf32>
  return %r : tensor<2x2x5x7x9xf32>
}
// -----
func.func @conv_gfchw(%x: tensor<2x2x3x9x11xf32>, %w: tensor<2x5x3x3x3xf32>, %o: tensor<2x2x5x7x9xf32>) -> tensor<2x2x5x7x9xf32> {
  %r = linalg.conv_2d_ngchw_gfchw {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %w : tensor<2x2x3x9x11xf32>, tensor<2x5x3x3x3xf32>) outs(%o : tensor<2x2x5x7x9xf32>) -> tensor<2x2x5x7x9xf32>
  return %r : tensor<2x2x5x7x9xf32>
}
// -----
func.func @conv_gfhwc(%x: tensor<2x9x11x2x3xf32>, %w: tensor<2x5x3x3x3xf32>, %o: tensor<2x7x9x2x5xf32>) -> tensor<2x7x9x2x5xf32> {
  %r = linalg.conv_2d_nhwgc_gfhwc {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>} ins(%x, %w : tensor<2x9x11x2x3xf32>, tensor<2x5x3x3x3xf32>) outs(%o : tensor<2x7x9x2x5xf32>) -> tensor<2x7x9x2x5xf32>
  return %r : tensor<2x7x9x2x5xf32>
}
// -----
func.func @pool(%x: tensor<2x3x9x11xf32>, %o: tensor<2x3x4x5xf32>) -> tensor<2x3x4x5xf32> {
  %w = tensor.empty() : tensor<2x3xf32>
  %r = linalg.pooling_nchw_max {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%x, %w : tensor<2x3x9x11xf32>, tensor<2x3xf32>) outs(%o : tensor<2x3x4x5xf32>) -> tensor<2x3x4x5xf32>
  return %r : tensor<2x3x4x5xf32>
}
// -----
func.func @zero_points(%x: tensor<7x13xi8>, %w: tensor<13x21xi8>, %o: tensor<7x21xi32>, %z: tensor<i32>) -> tensor<7x21xi32> {
  %a = arith.constant -5 : i32
  %b = tensor.extract %z[] : tensor<i32>
  %r = linalg.quantized_matmul ins(%x, %w, %b, %a : tensor<7x13xi8>, tensor<13x21xi8>, i32, i32) outs(%o : tensor<7x21xi32>) -> tensor<7x21xi32>
  return %r : tensor<7x21xi32>
}
// -----
func.func @matmul_bf16(%x: tensor<7x13xbf16>, %w: tensor<13x21xbf16>, %o: tensor<7x21xf32>) -> tensor<7x21xf32> {
  %r = linalg.matmul ins(%x, %w : tensor<7x13xbf16>, tensor<13x21xbf16>) outs(%o : tensor<7x21xf32>) -> tensor<7x21xf32>
  return %r : tensor<7x21xf32>
}
// -----
func.func @matmul_f16(%x: tensor<7x13xf16>, %w: tensor<13x21xf16>, %o: tensor<7x21xf16>) -> tensor<7x21xf16> {
  %r = linalg.matmul ins(%x, %w : tensor<7x13xf16>, tensor<13x21xf16>) outs(%o : tensor<7x21xf16>) -> tensor<7x21xf16>
  return %r : tensor<7x21xf16>
}
// -----
!t = tensor<5x19xf32>
func.func @elementwise(%x: !t, %y: !t, %c: tensor<5x19xi1>) -> (!t, !t) {
  %e = tensor.empty() : !t
  %0 = linalg.add ins(%x, %y : !t, !t) outs(%e : !t) -> !t
  %1 = linalg.sub ins(%0, %y : !t, !t) outs(%e : !t) -> !t
  %2 = linalg.mul ins(%1, %y : !t, !t) outs(%e : !t) -> !t
  %3 = linalg.max ins(%2, %y : !t, !t) outs(%e : !t) -> !t
  %4 = linalg.min ins(%3, %x : !t, !t) outs(%e : !t) -> !t
  %5 = linalg.exp ins(%4 : !t) outs(%e : !t) -> !t
  %6 = linalg.sqrt ins(%5 : !t) outs(%e : !t) -> !t
  %7 = linalg.log ins(%6 : !t) outs(%e : !t) -> !t
  %8 = linalg.copy ins(%7 : !t) outs(%e : !t) -> !t
  %9 = linalg.select ins(%c, %8, %x : tensor<5x19xi1>, !t, !t) outs(%e : !t) -> !t
  return %9, %3 : !t, !t
}
// -----
func.func @layout(%x: tensor<5x19xi32>, %o: tensor<19x3xi32>) -> (tensor<19x3x5xi32>, tensor<19x3xi32>) {
  %e = tensor.empty() : tensor<5x3x19xi32>
  %0 = linalg.broadcast ins(%x : tensor<5x19xi32>) outs(%e : tensor<5x3x19xi32>) dimensions = [1]
  %f = tensor.empty() : tensor<19x3x5xi32>
  %1 = linalg.transpose ins(%0 : tensor<5x3x19xi32>) outs(%f : tensor<19x3x5xi32>) permutation = [2, 1, 0]
  %2 = linalg.reduce ins(%1 : tensor<19x3x5xi32>) outs(%o : tensor<19x3xi32>) dimensions = [2]
    (%a: i32, %b: i32) {
      %s = arith.addi %a, %b : i32
      linalg.yield %s : i32
    }
  return %1, %2 : tensor<19x3x5xi32>, tensor<19x3xi32>
}
// -----
func.func @rotation(%x: tensor<2x3x4xi32>) -> tensor<3x4x2xi32> {
  %f = tensor.empty() : tensor<3x4x2xi32>
  %1 = linalg.transpose ins(%x : tensor<2x3x4xi32>) outs(%f : tensor<3x4x2xi32>) permutation = [1, 2, 0]
  return %1 : tensor<3x4x2xi32>
}
// -----
func.func @short_reduce(%x: tensor<5x19xf32>, %o: tensor<5xf32>) -> tensor<5xf32> {
  %2 = linalg.reduce { arith.addf } ins(%x : tensor<5x19xf32>) outs(%o : tensor<5xf32>) dimensions = [1]
  return %2 : tensor<5xf32>
}
// -----
func.func @argmax(%x: tensor<5x19xf32>) -> (tensor<5xf32>, tensor<5xi64>) {
  %low = arith.constant dense<0xFF800000> : tensor<5xf32>
  %none = arith.constant dense<-1> : tensor<5xi64>
  %r:2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%x : tensor<5x19xf32>) outs(%low, %none : tensor<5xf32>, tensor<5xi64>) {
  ^bb0(%a: f32, %best: f32, %at: i64):
    %j = linalg.index 1 : index
    %k = arith.index_cast %j : index to i64
    %better = arith.cmpf ogt, %a, %best : f32
    %v = arith.select %better, %a, %best : f32
    %w = arith.select %better, %k, %at : i64
    linalg.yield %v, %w : f32, i64
  } -> (tensor<5xf32>, tensor<5xi64>)
  return %r#0, %r#1 : tensor<5xf32>, tensor<5xi64>
}
// -----
func.func @odd_maps(%x: tensor<4x5xf32>, %o: tensor<20xf32>, %d: tensor<4x4xf32>, %p: tensor<8xf32>) -> (tensor<20xf32>, tensor<4x4xf32>, tensor<8xf32>) {
  %0 = linalg.generic {indexing_maps = [affine_map<(i) -> (i mod 4, 4 - i floordiv 4)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]} ins(%x : tensor<4x5xf32>) outs(%o : tensor<20xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<20xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(i) -> (i, 2)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]} ins(%x : tensor<4x5xf32>) outs(%d : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<4x4xf32>
  %2 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]} ins(%x : tensor<4x5xf32>) outs(%p : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    %s = arith.addf %a, %b : f32
    linalg.yield %s : f32
  } -> tensor<8xf32>
  return %0, %1, %2 : tensor<20xf32>, tensor<4x4xf32>, tensor<8xf32>
}
// -----
func.func @gather(%table: tensor<7x19xf32>, %ids: tensor<11xi32>, %o: tensor<19x11xf32>) -> tensor<19x11xf32> {
  %mask = arith.constant 3 : i32
  %0 = linalg.generic {indexing_maps = [affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} ins(%ids : tensor<11xi32>) outs(%o : tensor<19x11xf32>) {
  ^bb0(%id: i32, %b: f32):
    %small = arith.andi %id, %mask : i32
    %row = arith.index_cast %small : i32 to index
    %i = linalg.index 0 : index
    %e = tensor.extract %table[%row, %i] : tensor<7x19xf32>
    linalg.yield %e : f32
  } -> tensor<19x11xf32>
  return %0 : tensor<19x11xf32>
}
// -----
func.func @switch(%x: tensor<6xf32>, %k: tensor<i32>, %shape: tensor<2xi32>) -> (tensor<6xf32>, tensor<?x?xf32>, tensor<2xi32>) {
  %e = tensor.extract %k[] : tensor<i32>
  %i = arith.index_cast %e : i32 to index
  %0 = scf.index_switch %i -> tensor<6xf32>
  case 1 {
    %n = arith.negf %x : tensor<6xf32>
    scf.yield %n : tensor<6xf32>
  }
  case -2 {
    %n = math.absf %x : tensor<6xf32>
    scf.yield %n : tensor<6xf32>
  }
  default {
    %n = scf.execute_region -> tensor<6xf32> {
      %m = arith.mulf %x, %x : tensor<6xf32>
      scf.yield %m : tensor<6xf32>
    }
    scf.yield %n : tensor<6xf32>
  }
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  %s = tensor.from_elements %two, %three : tensor<2xi32>
  %1 = tensor.reshape %0(%s) : (tensor<6xf32>, tensor<2xi32>) -> tensor<?x?xf32>
  %2 = tensor.splat %e : tensor<2xi32>
  return %0, %1, %2 : tensor<6xf32>, tensor<?x?xf32>, tensor<2xi32>
}

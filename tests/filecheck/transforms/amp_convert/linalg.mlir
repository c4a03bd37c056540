// RUN: narrowcast-opt %s -p amp-convert > %t
// RUN: filecheck %s --input-file %t
// RUN: narrowcast-opt %t -p amp-convert | cmp %t -
// RUN: narrowcast-opt %s -p 'amp-convert{dtype=bf16}' | filecheck %s --check-prefix=BF16

!m = tensor<2x2xf32>
!v = tensor<2xf32>
#same = affine_map<(i, k) -> (i, k)>
#row = affine_map<(i, k) -> (i)>

// The weights are folded, the data is cast once, and the sums and the signature stay in f32.
func.func @matmul(%x: !m, %c: !m) -> (!m, !m) {
  %w = arith.constant dense<[[0.1, 2.0], [3.0, 1.0e-30]]> : !m
  %y = linalg.matmul ins(%x, %w : !m, !m) outs(%c : !m) -> !m
  %z = linalg.matmul ins(%w, %x : !m, !m) outs(%c : !m) -> !m
  return %y, %z : !m, !m
}
// CHECK:      @matmul(%x: tensor<2x2xf32>, %c: tensor<2x2xf32>) -> (tensor<2x2xf32>, tensor<2x2xf32>)
// CHECK-NEXT: %x_f16 = amp.cast %x to f16
// CHECK-NEXT: %w = arith.constant dense<{{.*}}9.997560e-02, 2.000000e+00], [3.000000e+00, 0.000000e+00]]> : tensor<2x2xf16>
// CHECK-NEXT: %y = linalg.generic {{.*}} ["parallel", "parallel", "reduction"]} ins(%x_f16, %w : tensor<2x2xf16>, tensor<2x2xf16>) outs(%c : tensor<2x2xf32>)
// CHECK-NEXT: ^bb0([[A:%\w+]]: f16, [[B:%\w+]]: f16, [[SUM:%\w+]]: f32):
// CHECK-NEXT: [[WIDE_A:%\w+]] = arith.extf [[A]] : f16 to f32
// CHECK-NEXT: [[WIDE_B:%\w+]] = arith.extf [[B]] : f16 to f32
// CHECK-NEXT: [[PRODUCT:%\w+]] = arith.mulf [[WIDE_A]], [[WIDE_B]] : f32
// CHECK-NEXT: arith.addf [[SUM]], [[PRODUCT]] : f32
// CHECK-NOT:  amp.cast
// CHECK:      %z = linalg.generic {{.*}} ins(%w, %x_f16 :
// BF16:       %y = linalg.generic {{.*}} ins(%x_bf16, %w : tensor<2x2xbf16>, tensor<2x2xbf16>) outs(%c : tensor<2x2xf32>)

func.func @convolution(%x: tensor<1x2x5x5xf32>, %w: tensor<3x2x3x3xf32>, %c: tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32> {
  %y = linalg.conv_2d_nchw_fchw {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>}
    ins(%x, %w : tensor<1x2x5x5xf32>, tensor<3x2x3x3xf32>) outs(%c : tensor<1x3x2x2xf32>) -> tensor<1x3x2x2xf32>
  return %y : tensor<1x3x2x2xf32>
}
// CHECK-LABEL: @convolution
// CHECK:       %y = linalg.generic {{.*}}(d2 * 2){{.*}} ins(%x_f16, %w_f16 : {{.*}} outs(%c : tensor<1x3x2x2xf32>)

// A sum of squares is a norm, though it has the form of a product.
func.func @by_body(%x: !m, %y: !m, %c: !v) -> (!v, !v) {
  %dots = linalg.generic {indexing_maps = [#same, #same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %y : !m, !m) outs(%c : !v) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %new = math.fma %a, %b, %sum : f32
    linalg.yield %new : f32
  } -> !v
  %squares = linalg.generic {indexing_maps = [#same, #same, #row], iterator_types = ["parallel", "reduction"]}
      ins(%x, %x : !m, !m) outs(%c : !v) {
  ^bb0(%a: f32, %b: f32, %sum: f32):
    %square = arith.mulf %a, %b : f32
    %new = arith.addf %sum, %square : f32
    linalg.yield %new : f32
  } -> !v
  return %dots, %squares : !v, !v
}
// CHECK-LABEL: @by_body
// CHECK:       %dots = linalg.generic {{.*}} ins(%x_f16, %y_f16 :
// CHECK:       %squares = linalg.generic {{.*}} ins(%x, %x :

// The cast goes before the views of a constant, where it folds. A slice of data is cast alone.
func.func @views(%data: tensor<9x2xf32>, %c: !m) -> !m {
  %flat = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : tensor<4xf32>
  %w = tensor.expand_shape %flat [[0, 1]] output_shape [2, 2] : tensor<4xf32> into !m
  %empty = tensor.empty() : !m
  %wt = linalg.transpose ins(%w : !m) outs(%empty : !m) permutation = [1, 0]
  %x = tensor.extract_slice %data[3, 0] [2, 2] [1, 1] : tensor<9x2xf32> to !m
  %y = linalg.matmul ins(%x, %wt : !m, !m) outs(%c : !m) -> !m
  return %y : !m
}
// CHECK-LABEL: @views
// CHECK-NEXT:  %flat = arith.constant {{.*}} : tensor<4xf16>
// CHECK-NEXT:  %w = tensor.expand_shape %flat {{.*}} into tensor<2x2xf16>
// CHECK-NEXT:  %empty = tensor.empty() : tensor<2x2xf16>
// CHECK-NEXT:  %wt = linalg.transpose ins(%w:tensor<2x2xf16>)
// CHECK-NEXT:  %x = tensor.extract_slice
// CHECK-NEXT:  %x_f16 = amp.cast %x to f16
// CHECK-NEXT:  %y = linalg.generic {{.*}} ins(%x_f16, %wt :

// Movement and selection follow narrow operands. A square of them could overflow.
func.func @follows(%half: tensor<2x2xf16>) -> (!m, !m) {
  %x = amp.cast %half to f32 : tensor<2x2xf16> -> !m
  %zero = arith.constant dense<0.0> : !m
  %empty = tensor.empty() : !m
  %relu = linalg.max ins(%x, %zero : !m, !m) outs(%empty : !m) -> !m
  %square = linalg.mul ins(%relu, %relu : !m, !m) outs(%empty : !m) -> !m
  %tenth = arith.constant dense<0.1> : !m
  %floor = linalg.max ins(%x, %tenth : !m, !m) outs(%empty : !m) -> !m
  return %square, %floor : !m, !m
}
// CHECK-LABEL: @follows
// CHECK:       %relu = linalg.max ins(%half, %zero : tensor<2x2xf16>, tensor<2x2xf16>)
// CHECK-NEXT:  %relu_f32 = amp.cast %relu to f32
// CHECK-NEXT:  %square = linalg.mul ins(%relu_f32, %relu_f32 :
// CHECK:       %floor = linalg.max ins(%x, %tenth : tensor<2x2xf32>, tensor<2x2xf32>)

func.func @reuses_a_cast(%x: !m) -> (!m, tensor<2x2xf16>) {
  %y = linalg.matmul ins(%x, %x : !m, !m) outs(%x : !m) -> !m
  %own = amp.cast %x to f16 : !m -> tensor<2x2xf16>
  return %y, %own : !m, tensor<2x2xf16>
}
// CHECK-LABEL: @reuses_a_cast
// CHECK-NEXT:  %own = amp.cast %x to f16
// CHECK-NEXT:  %y = linalg.generic {{.*}} ins(%own, %own : {{.*}} outs(%x :
// CHECK-NOT:   amp.cast

func.func @other_types(%x: tensor<2x2xf64>, %buffer: memref<2x2xf32>) -> tensor<2x2xf64> {
  %y = linalg.matmul ins(%x, %x : tensor<2x2xf64>, tensor<2x2xf64>) outs(%x : tensor<2x2xf64>) -> tensor<2x2xf64>
  linalg.matmul ins(%buffer, %buffer : memref<2x2xf32>, memref<2x2xf32>) outs(%buffer : memref<2x2xf32>)
  return %y : tensor<2x2xf64>
}
// CHECK-LABEL: @other_types
// CHECK-NEXT:  %y = linalg.matmul ins(%x, %x :
// CHECK-NEXT:  linalg.matmul ins(%buffer, %buffer :

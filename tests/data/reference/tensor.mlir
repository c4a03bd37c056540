func.func @main(%a: tensor<?x6xf32>, %b: tensor<4x6xi32>) -> (tensor<3xf32>, tensor<?x6xf32>, tensor<?xf32>, tensor<4x12xi32>, tensor<5x8xi32>, tensor<2x2xf32>, tensor<?x2xf32>, tensor<8x3xi32>, tensor<?x6xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %rows = tensor.dim %a, %c0 : tensor<?x6xf32>
  %last = affine.apply affine_map<(d) -> ((d * 3 - 13) floordiv 2 + (d + 1) ceildiv 2 + (d - 7) mod 2)>(%rows)
  %odd = tensor.extract_slice %a[%last, 1] [1, 3] [1, 2] : tensor<?x6xf32> to tensor<3xf32>
  %column = tensor.insert_slice %odd into %a[1, %c1] [3, 1] [1, 1] : tensor<3xf32> into tensor<?x6xf32>
  %split = tensor.expand_shape %column [[0], [1, 2]] output_shape [%rows, 2, 3] : tensor<?x6xf32> into tensor<?x2x3xf32>
  %flat = tensor.collapse_shape %split [[0, 1, 2]] : tensor<?x2x3xf32> into tensor<?xf32>
  %joined = tensor.concat dim(1) %b, %b : (tensor<4x6xi32>, tensor<4x6xi32>) -> tensor<4x12xi32>
  %padded = tensor.pad %b low[1, 0] high[0, 2] {
  ^bb0(%i: index, %j: index):
    %sum = arith.addi %i, %j : index
    %number = arith.index_cast %sum : index to i32
    tensor.yield %number : i32
  } : tensor<4x6xi32> to tensor<5x8xi32>
  %x = tensor.extract %a[%c1, %last] : tensor<?x6xf32>
  %y = tensor.extract %a[%c0, %c0] : tensor<?x6xf32>
  %listed = tensor.from_elements %x, %y, %y, %y : tensor<2x2xf32>
  %few = "affine.min"(%rows) <{map = affine_map<(d) -> (d, 3)>}> : (index) -> index
  %same = tensor.splat %x[%few] : tensor<?x2xf32>
  %shape = arith.constant dense<[8, 3]> : tensor<2xi64>
  %reshaped = tensor.reshape %b(%shape) : (tensor<4x6xi32>, tensor<2xi64>) -> tensor<8x3xi32>
  %changed = tensor.insert %y into %a[%last, %c1] : tensor<?x6xf32>
  func.return %odd, %column, %flat, %joined, %padded, %listed, %same, %reshaped, %changed : tensor<3xf32>, tensor<?x6xf32>, tensor<?xf32>, tensor<4x12xi32>, tensor<5x8xi32>, tensor<2x2xf32>, tensor<?x2xf32>, tensor<8x3xi32>, tensor<?x6xf32>
}

// Named ops, and generics with maps and bodies that are not those of a plain reduction.
func.func @main(%a: tensor<4x6xf32>, %b: tensor<4x6xi32>) -> (tensor<4x4xf32>, tensor<4xf32>, tensor<4xi64>, tensor<4xi32>, tensor<9xf32>, tensor<4x6xf32>, tensor<4xf32>, tensor<f32>, tensor<4x6xf32>, tensor<1x1x2x1xf32>, tensor<4x6xf32>) {
  %zero = arith.constant 0.0 : f32
  %e64 = tensor.empty() : tensor<6x4xf32>
  %transposed = linalg.transpose ins(%a : tensor<4x6xf32>) outs(%e64 : tensor<6x4xf32>) permutation = [1, 0]
  %e44 = tensor.empty() : tensor<4x4xf32>
  %z44 = linalg.fill ins(%zero : f32) outs(%e44 : tensor<4x4xf32>) -> tensor<4x4xf32>
  %product = linalg.matmul ins(%a, %transposed : tensor<4x6xf32>, tensor<6x4xf32>) outs(%z44 : tensor<4x4xf32>) -> tensor<4x4xf32>

  %low = arith.constant dense<-1.0e9> : tensor<4xf32>
  %none = arith.constant dense<-1> : tensor<4xi64>
  %best, %where = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%a : tensor<4x6xf32>) outs(%low, %none : tensor<4xf32>, tensor<4xi64>) {
  ^bb0(%x: f32, %top: f32, %at: i64):
    %k = linalg.index 1 : index
    %here = arith.index_cast %k : index to i64
    %better = arith.cmpf ogt, %x, %top : f32
    %new_top = arith.select %better, %x, %top : f32
    %new_at = arith.select %better, %here, %at : i64
    linalg.yield %new_top, %new_at : f32, i64
  } -> (tensor<4xf32>, tensor<4xi64>)

  // The diagonal of b, plus a reversed and strided walk along each row.
  %square = tensor.extract_slice %b[0, 0] [4, 4] [1, 1] : tensor<4x6xi32> to tensor<4x4xi32>
  %ones = arith.constant dense<1> : tensor<4xi32>
  %three = arith.constant dense<[1, 10, 100]> : tensor<3xi32>
  %walk = linalg.generic {indexing_maps = [affine_map<(k, i) -> (i, i)>, affine_map<(k, i) -> (i, 5 - k * 2)>, affine_map<(k, i) -> (k)>, affine_map<(k, i) -> (i)>], iterator_types = ["reduction", "parallel"]} ins(%square, %b, %three : tensor<4x4xi32>, tensor<4x6xi32>, tensor<3xi32>) outs(%ones : tensor<4xi32>) {
  ^bb0(%d: i32, %x: i32, %w: i32, %sum: i32):
    %term = arith.muli %x, %w : i32
    %both = arith.addi %term, %d : i32
    %next = arith.addi %both, %sum : i32
    linalg.yield %next : i32
  } -> tensor<4xi32>

  // Several points write each element.
  %z9 = arith.constant dense<0.0> : tensor<9xf32>
  %diagonals = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>], iterator_types = ["reduction", "reduction"]} ins(%a : tensor<4x6xf32>) outs(%z9 : tensor<9xf32>) {
  ^bb0(%x: f32, %sum: f32):
    %next = arith.addf %sum, %x : f32
    linalg.yield %next : f32
  } -> tensor<9xf32>

  %z4 = arith.constant dense<0.0> : tensor<4xf32>
  %e46 = tensor.empty() : tensor<4x6xf32>
  %running, %totals = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]} ins(%a : tensor<4x6xf32>) outs(%e46, %z4 : tensor<4x6xf32>, tensor<4xf32>) {
  ^bb0(%x: f32, %old: f32, %sum: f32):
    %next = arith.addf %sum, %x : f32
    linalg.yield %next, %next : f32, f32
  } -> (tensor<4x6xf32>, tensor<4xf32>)

  %z = arith.constant dense<0.5> : tensor<f32>
  %total = linalg.reduce ins(%a : tensor<4x6xf32>) outs(%z : tensor<f32>) dimensions = [0, 1]
  (%x: f32, %sum: f32) {
    %next = arith.addf %x, %sum : f32
    linalg.yield %next : f32
  }

  %spread = linalg.broadcast ins(%best : tensor<4xf32>) outs(%e46 : tensor<4x6xf32>) dimensions = [1]
  %below = linalg.sub ins(%a, %spread : tensor<4x6xf32>, tensor<4x6xf32>) outs(%e46 : tensor<4x6xf32>) -> tensor<4x6xf32>

  %image = tensor.expand_shape %a [[0, 1, 2], [3]] output_shape [1, 1, 4, 6] : tensor<4x6xf32> into tensor<1x1x4x6xf32>
  %kernel = arith.constant dense<[[[[1.0, 2.0, 3.0], [-1.0, 0.5, 4.0]]]]> : tensor<1x1x2x3xf32>
  %z21 = arith.constant dense<0.0> : tensor<1x1x2x1xf32>
  %convolved = linalg.conv_2d_nchw_fchw {dilations = dense<[1, 2]> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%image, %kernel : tensor<1x1x4x6xf32>, tensor<1x1x2x3xf32>) outs(%z21 : tensor<1x1x2x1xf32>) -> tensor<1x1x2x1xf32>

  // Each point takes its own way through the body, and only some may read.
  %prefix = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%e46 : tensor<4x6xf32>) {
  ^bb0(%old: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %inside = arith.cmpi sgt, %i, %c0 : index
    %r = scf.if %inside -> (f32) {
      %above = arith.subi %i, %c1 : index
      %sum = scf.for %k = %c0 to %j step %c1 iter_args(%partial = %zero) -> (f32) {
        %x = tensor.extract %a[%above, %k] : tensor<4x6xf32>
        %next = arith.addf %partial, %x : f32
        scf.yield %next : f32
      }
      scf.yield %sum : f32
    } else {
      %x = tensor.extract %a[%i, %j] : tensor<4x6xf32>
      scf.yield %x : f32
    }
    linalg.yield %r : f32
  } -> tensor<4x6xf32>

  func.return %product, %best, %where, %walk, %diagonals, %running, %totals, %total, %below, %convolved, %prefix : tensor<4x4xf32>, tensor<4xf32>, tensor<4xi64>, tensor<4xi32>, tensor<9xf32>, tensor<4x6xf32>, tensor<4xf32>, tensor<f32>, tensor<4x6xf32>, tensor<1x1x2x1xf32>, tensor<4x6xf32>
}

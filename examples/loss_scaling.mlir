func.func @main(%weights: tensor<?xf32>, %gradients: tensor<?xf16>, %scale: tensor<f32>, %rate: tensor<f32>)
    -> (tensor<?xf32> {narrowcast.name = "weights"}, tensor<f32> {narrowcast.name = "scale"},
        tensor<i1> {narrowcast.name = "overflow"}) {
  // Unscale in f32, where small gradients do not vanish. The flag has rank 0, and keeps it.
  %wide = amp.cast %gradients to f32 : tensor<?xf16> -> tensor<?xf32>
  %inverse = scalar.elementwise "reciprocal" %scale : (tensor<f32>) -> tensor<f32>
  %unscaled, %flag = scalar.check_non_finite %wide times %inverse : (tensor<?xf32>, tensor<f32>) -> (tensor<?xf32>, tensor<i32>)
  %any = scalar.world.all_reduce "max" %flag : (tensor<i32>) -> tensor<i32>
  %overflow = scalar.convert %any to i1 : (tensor<i32>) -> tensor<i1>

  // All ranks take the same branch, so it may hold a collective.
  %skip = tensor.extract %overflow[] : tensor<i1>
  %new_weights, %new_scale = scf.if %skip -> (tensor<?xf32>, tensor<f32>) {
    %half = arith.constant dense<0.5> : tensor<f32>
    %lower = scalar.elementwise "mul" %scale, %half : (tensor<f32>, tensor<f32>) -> tensor<f32>
    scf.yield %weights, %lower : tensor<?xf32>, tensor<f32>
  } else {
    %sum = scalar.world.all_reduce "sum" %unscaled : (tensor<?xf32>) -> tensor<?xf32>
    %size = scalar.world.size : tensor<i64>
    %ranks = scalar.convert %size to f32 : (tensor<i64>) -> tensor<f32>
    %factor = scalar.elementwise "div" %rate, %ranks : (tensor<f32>, tensor<f32>) -> tensor<f32>
    %change = scalar.elementwise "mul" %sum, %factor : (tensor<?xf32>, tensor<f32>) -> tensor<?xf32>
    %updated = scalar.elementwise "sub" %weights, %change : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %updated, %scale : tensor<?xf32>, tensor<f32>
  }
  return %new_weights, %new_scale, %overflow : tensor<?xf32>, tensor<f32>, tensor<i1>
}

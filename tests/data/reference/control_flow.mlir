func.func private @factorial(%n: i32) -> i32 {
  %one = arith.constant 1 : i32
  %small = arith.cmpi sle, %n, %one : i32
  %result = scf.if %small -> (i32) {
    scf.yield %one : i32
  } else {
    %less = arith.subi %n, %one : i32
    %rest = func.call @factorial(%less) : (i32) -> i32
    %product = arith.muli %n, %rest : i32
    scf.yield %product : i32
  }
  func.return %result : i32
}

func.func @main(%a: tensor<4x6xf32>, %b: tensor<4x6xi32>) -> (tensor<4x6xi32>, tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x6xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index

  // The factorial of the number of bits in each element.
  %counted = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]} outs(%b : tensor<4x6xi32>) {
  ^bb0(%x: i32):
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %nothing, %bits = scf.while (%left = %x, %count = %zero) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi sgt, %left, %zero : i32
      scf.condition(%more) %left, %count : i32, i32
    } do {
    ^bb0(%left: i32, %count: i32):
      %half = arith.shrsi %left, %one : i32
      %next = arith.addi %count, %one : i32
      scf.yield %half, %next : i32, i32
    }
    %r = func.call @factorial(%bits) : (i32) -> i32
    linalg.yield %r : i32
  } -> tensor<4x6xi32>

  // Both tensors start as %a. The first may change in place; the second is read after its update.
  %shifted, %swapped = scf.for %i = %c1 to %c4 step %c1 iter_args(%p = %a, %q = %a) -> (tensor<4x6xf32>, tensor<4x6xf32>) {
    %row = tensor.extract_slice %p[%i, 0] [1, 6] [1, 1] : tensor<4x6xf32> to tensor<6xf32>
    %top = tensor.extract_slice %p[0, 0] [1, 6] [1, 1] : tensor<4x6xf32> to tensor<6xf32>
    %p1 = tensor.insert_slice %row into %p[0, 0] [1, 6] [1, 1] : tensor<6xf32> into tensor<4x6xf32>
    %p2 = tensor.insert_slice %top into %p1[%i, 0] [1, 6] [1, 1] : tensor<6xf32> into tensor<4x6xf32>
    %q1 = tensor.insert_slice %top into %q[%i, 0] [1, 6] [1, 1] : tensor<6xf32> into tensor<4x6xf32>
    %old = tensor.extract %q[%i, %i] : tensor<4x6xf32>
    %q2 = tensor.insert %old into %q1[%c0, %i] : tensor<4x6xf32>
    scf.yield %p2, %q2 : tensor<4x6xf32>, tensor<4x6xf32>
  }

  // A tensor from outside the loop is as it was at every step.
  %last = scf.for %i = %c0 to %c4 step %c1 iter_args(%p = %shifted) -> (tensor<4x6xf32>) {
    %x = tensor.extract %p[%i, %c0] : tensor<4x6xf32>
    %fresh = tensor.insert %x into %a[%i, %c1] : tensor<4x6xf32>
    %copy = linalg.copy ins(%fresh : tensor<4x6xf32>) outs(%p : tensor<4x6xf32>) -> tensor<4x6xf32>
    scf.yield %copy : tensor<4x6xf32>
  }
  func.return %counted, %shifted, %swapped, %last, %a : tensor<4x6xi32>, tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x6xf32>, tensor<4x6xf32>
}

// RUN: narrowcast-opt --split-input-file --verify-diagnostics %s
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{%later is used before its definition, or outside its scope}}
  %y = arith.negf %later : f32
  %later = arith.negf %x : f32
  return
}
// -----
func.func @f() {
  // expected-error @+1 {{%y is used before its definition, or outside its scope}}
  %y = arith.negf %y : f32
  return
}
// -----
func.func @f(%c: i1, %x: f32) {
  // expected-error @+1 {{%inner is used before its definition, or outside its scope}}
  %y = arith.negf %inner : f32
  scf.if %c {
    %inner = arith.negf %x : f32
  }
  return
}
// -----
func.func @f(%n: index) {
  %r = scf.for %i = %n to %n step %n iter_args(%a = %n) -> index {
    // expected-error @+1 {{%r is used before its definition, or outside its scope}}
    scf.yield %r : index
  }
  return
}
// -----
%outside = arith.constant 1.0 : f32
func.func @f() {
  // expected-error @+1 {{%outside is used before its definition, or outside its scope}}
  %y = arith.negf %outside : f32
  return
}
// -----
func.func @f(%c: i1, %x: f32) -> f32 {
  cf.cond_br %c, ^then, ^join
^then:
  %one_way = arith.negf %x : f32
  cf.br ^join
^join:
  // expected-error @+1 {{%one_way is used before its definition, or outside its scope}}
  return %one_way : f32
}
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{arith.negf ends a block of func.func, but is not a terminator}}
  %y = arith.negf %x : f32
}
// -----
// expected-error @+1 {{func.func has an empty block}}
func.func @f(%x: f32) {
}
// -----
func.func @f() {
^entry:
  // expected-error @+1 {{other than the first}}
  cf.br ^entry
}
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{the values passed are (f32), but the block takes (i32)}}
  cf.br ^next(%x : f32)
^next(%y: i32):
  return
}
// -----
func.func private @f()
// expected-error @+1 {{@f is defined twice}}
func.func private @f()
// -----
// expected-error @+1 {{a function with no body must be private}}
func.func @f()
// -----
// expected-error @+1 {{arg_attrs must have 1 entries}}
"func.func"() <{sym_name = "f", function_type = (f32) -> (), arg_attrs = []}> ({}) : () -> ()
// -----
// expected-error @+1 {{unknown visibility}}
"func.func"() <{sym_name = "f", function_type = () -> (), sym_visibility = "x"}> ({}) : () -> ()
// -----
func.func @f() {
  // expected-error @+1 {{there is no function @g}}
  call @g() : () -> ()
  return
}
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{the operands are (), but @f takes (f32)}}
  call @f() : () -> ()
  return
}
// -----
func.func @f() {
  // expected-error @+1 {{the results are (f32), but @f returns ()}}
  %y = call @f() : () -> f32
  return
}
// -----
func.func @f(%x: ui8) {
  // expected-error @+1 {{must be signless: i8, not ui8}}
  %y = arith.addi %x, %x : ui8
  return
}
// -----
// expected-error @+1 {{the results are (tensor<3xi8>), but the value is (tensor<2xi8>)}}
%c = "arith.constant"() <{value = dense<1> : tensor<2xi8>}> : () -> tensor<3xi8>
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{compare tensors inside a linalg.generic}}
  %y = arith.cmpf olt, %x, %x : tensor<4xf32>
  return
}
// -----
func.func @f(%x: i8) {
  // expected-error @+1 {{unknown predicate}}
  %y = "arith.cmpi"(%x, %x) <{predicate = 10}> : (i8, i8) -> i1
  return
}
// -----
func.func @f(%x: i8, %y: i32) {
  // expected-error @+1 {{the operands are (i8, i32)}}
  %z = "arith.cmpi"(%x, %y) <{predicate = 0}> : (i8, i32) -> i1
  return
}
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{must be wider}}
  %y = arith.extf %x : f32 to f16
  return
}
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{must be narrower}}
  %y = arith.truncf %x : f32 to f64
  return
}
// -----
func.func @f(%c: i1, %x: f32) {
  // expected-error @+1 {{the yielded values are (i1), but the results are (f32)}}
  %y = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %c : i1
  }
  return
}
// -----
func.func @f(%c: i1, %x: f32) {
  // expected-error @+1 {{the yielded values are (), but the results are (f32)}}
  %y = scf.if %c -> f32 {
    scf.yield %x : f32
  }
  return
}
// -----
func.func @f(%c: i1) {
  // expected-error @+1 {{the values passed on are (i1), but the results are ()}}
  scf.while () : () -> () {
    scf.condition(%c) %c : i1
  } do {
    scf.yield
  }
  return
}
// -----
func.func @f(%x: tensor<4xi32>, %o: tensor<4xf32>) {
  // expected-error @+1 {{the yielded values are (i32), but the outs hold (f32)}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xi32>) outs(%o : tensor<4xf32>) {
  ^bb0(%a: i32, %b: f32):
    linalg.yield %a : i32
  } -> tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<?xf32>, %s: tensor<3xf32>, %o: tensor<4xf32>) {
  // expected-error @+1 {{loop d0 has both size 3 and size 4}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x, %s : tensor<?xf32>, tensor<3xf32>) outs(%o : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32):
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>, %o: tensor<?xf32>) {
  // expected-error @+1 {{index 4 is outside a size of 4}}
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (4)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%o : tensor<?xf32>) {
  ^bb0(%a: f32, %b: f32):
    linalg.yield %a : f32
  } -> tensor<?xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>) {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    // expected-error @+1 {{has only 1 loops}}
    %j = linalg.index 1 : index
    linalg.yield %a : f32
  } -> tensor<4xf32>
  return
}
// -----
func.func @f(%z: f32, %o: tensor<4xf32>) {
  // expected-error @+1 {{the results are (tensor<5xf32>), but the outs are (tensor<4xf32>)}}
  %y = linalg.fill ins(%z : f32) outs(%o : tensor<4xf32>) -> tensor<5xf32>
  return
}
// -----
func.func @f(%x: tensor<2x2xf32>) {
  // expected-error @+1 {{each axis once}}
  %y = linalg.transpose ins(%x : tensor<2x2xf32>) outs(%x : tensor<2x2xf32>) permutation = [0, 0]
  return
}
// -----
func.func @f(%x: tensor<2xf32>, %o: tensor<2x2x2xf32>) {
  // expected-error @+1 {{the dimensions must differ and be below 3}}
  %y = linalg.broadcast ins(%x : tensor<2xf32>) outs(%o : tensor<2x2x2xf32>) dimensions = [1, 1]
  return
}
// -----
// expected-error @+1 {{the result has 1 dynamic sizes, but 0 are given}}
%e = tensor.empty() : tensor<?xf32>
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 1 indices, not 0}}
  %y = tensor.extract %x[] : tensor<4xf32>
  return
}
// -----
func.func @f(%x: f32) {
  // expected-error @+1 {{one element for each operand}}
  %y = "tensor.from_elements"(%x) : (f32) -> tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the slice runs outside axis 0, of size 4}}
  %y = tensor.insert_slice %x into %x[1] [4] [1] : tensor<4xf32> into tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{the slice's type does not match its sizes}}
  %y = tensor.insert_slice %x into %x[0] [3] [1] : tensor<4xf32> into tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{expected 1 offsets, sizes and strides}}
  %y = tensor.insert_slice %x into %x[0, 0] [4, 1] [1, 1] : tensor<4xf32> into tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>, %o: tensor<?xf32>) {
  // expected-error @+1 {{the offset or size on axis 0 is negative}}
  %y = tensor.insert_slice %x into %o[-1] [4] [1] : tensor<4xf32> into tensor<?xf32>
  return
}
// -----
func.func @f(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{do not multiply to their group's}}
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<2x3xf32> into tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4x3xf32>) {
  // expected-error @+1 {{expected 1 groups that hold the 2 axes in order}}
  %y = tensor.collapse_shape %x [[0]] : tensor<4x3xf32> into tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{only sizes of 1 can stand for rank 0}}
  %y = tensor.collapse_shape %x [] : tensor<4xf32> into tensor<f32>
  return
}
// -----
func.func @f(%x: tensor<2x2xi8>) {
  // expected-error @+1 {{the element types differ}}
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xi8> into tensor<4xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>) {
  // expected-error @+1 {{output_shape does not match the result}}
  %y = tensor.expand_shape %x [[0, 1]] output_shape [1, 4] : tensor<4xf32> into tensor<2x2xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>, %s: tensor<1xindex>) {
  // expected-error @+1 {{expected one size for each axis}}
  %y = tensor.reshape %x(%s) : (tensor<4xf32>, tensor<1xindex>) -> tensor<?x?xf32>
  return
}
// -----
func.func @f(%x: tensor<4xf32>, %z: f32) {
  // expected-error @+1 {{axis 0 has size 7 once padded, not 6}}
  %y = tensor.pad %x low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %z : f32
  } : tensor<4xf32> to tensor<6xf32>
  return
}
// -----
func.func @f(%z: f32) {
  // expected-error @+1 {{the yielded values are (f32), but the results are (i1)}}
  %y = scf.execute_region -> i1 {
    scf.yield %z : f32
  }
  return
}

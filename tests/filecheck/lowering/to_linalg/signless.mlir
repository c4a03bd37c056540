// RUN: narrowcast-opt %s -p convert-to-linalg | filecheck %s

func.func private @declared(tensor<?xui8>) -> tensor<?xui8>

func.func @main(%x: tensor<?xui8> {narrowcast.name = "x"}, %k: si16, %n: i32) -> (tensor<?xui8>, si16) {
  %y = func.call @declared(%x) : (tensor<?xui8>) -> tensor<?xui8>
  return %y, %k : tensor<?xui8>, si16
}

// CHECK:      sym_name = "declared", function_type = (tensor<?xi8>) -> tensor<?xi8>
// CHECK:      func.func @main(%x: tensor<?xi8> {narrowcast.name = "x", narrowcast.unsigned}, %k: i16, %n: i32) -> (tensor<?xi8> {narrowcast.unsigned}, i16)
// CHECK-NEXT:   %y = func.call @declared(%x) : (tensor<?xi8>) -> tensor<?xi8>
// CHECK-NEXT:   func.return %y, %k : tensor<?xi8>, i16

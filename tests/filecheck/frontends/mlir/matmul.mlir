// RUN: narrowcast-opt %s | narrowcast-opt | filecheck %s

func.func @f(%a: tensor<2x2xi8>, %c: tensor<2x2xi32>) {
  %signed = linalg.matmul ins(%a, %a : tensor<2x2xi8>, tensor<2x2xi8>)
      outs(%c : tensor<2x2xi32>) -> tensor<2x2xi32>
  // CHECK:      %signed = "linalg.matmul"
  // CHECK:      arith.extsi
  // CHECK-NEXT: arith.extsi
  %unsigned = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%a, %a : tensor<2x2xi8>, tensor<2x2xi8>) outs(%c : tensor<2x2xi32>) -> tensor<2x2xi32>
  // CHECK:      %unsigned = linalg.generic {{.*}} ["parallel", "parallel", "reduction"]
  // CHECK:      arith.extui
  // CHECK-NEXT: arith.extui
  %plain = linalg.matmul ins(%c, %c : tensor<2x2xi32>, tensor<2x2xi32>)
      outs(%c : tensor<2x2xi32>) -> tensor<2x2xi32>
  // CHECK:      %plain = linalg.matmul ins(
  return
}

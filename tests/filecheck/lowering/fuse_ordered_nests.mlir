// RUN: narrowcast-opt %s -p fuse-views,fuse-nests | filecheck %s

func.func @a_copy_is_made(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %n = arith.constant 8 : index
  %first = machine.nest [%n, %n] -> tensor<8x8xf32> {
  ^body(%i: index, %j: index):
    %a = machine.read %x[%j, %i : index, index] : tensor<8x8xf32> -> f32
    machine.yield %a : f32
  } {machine.ordered}
  %second = machine.nest [%n, %n] -> tensor<8x8xf32> {
  ^body(%i: index, %j: index):
    %a = machine.read %first[%i, %j : index, index] : tensor<8x8xf32> -> f32
    %b = math.absf %a : f32
    machine.yield %b : f32
  }
  return %second : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @a_copy_is_made
// CHECK:       %first = machine.nest
// CHECK:       machine.read %first[

func.func @a_transposition_takes_no_work_in(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %n = arith.constant 8 : index
  %first = machine.nest [%n, %n] -> tensor<8x8xf32> {
  ^body(%i: index, %j: index):
    %a = machine.read %x[%i, %j : index, index] : tensor<8x8xf32> -> f32
    %b = math.sqrt %a : f32
    machine.yield %b : f32
  } {machine.ordered}
  %second = machine.nest [%n, %n] -> tensor<8x8xf32> {
  ^body(%i: index, %j: index):
    %a = machine.read %first[%j, %i : index, index] : tensor<8x8xf32> -> f32
    machine.yield %a : f32
  }
  return %second : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @a_transposition_takes_no_work_in
// CHECK:       %first = machine.nest
// CHECK:       machine.read %first[

func.func @work_joins_work(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %n = arith.constant 8 : index
  %first = machine.nest [%n, %n] -> tensor<8x8xf32> {
  ^body(%i: index, %j: index):
    %a = machine.read %x[%i, %j : index, index] : tensor<8x8xf32> -> f32
    %b = math.sqrt %a : f32
    machine.yield %b : f32
  } {machine.ordered}
  %second = machine.nest [%n, %n] -> tensor<8x8xf32> {
  ^body(%i: index, %j: index):
    %a = machine.read %first[%i, %j : index, index] : tensor<8x8xf32> -> f32
    %b = math.absf %a : f32
    machine.yield %b : f32
  }
  return %second : tensor<8x8xf32>
}

// CHECK-LABEL: func.func @work_joins_work
// CHECK:       %[[ROOT:.*]] = math.sqrt
// CHECK-NEXT:  math.absf %[[ROOT]]

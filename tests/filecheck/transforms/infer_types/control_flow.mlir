// RUN: narrowcast-opt %s -p infer-types | filecheck %s
// RUN: narrowcast-opt %s -p infer-types,infer-types | filecheck %s

!open = tensor<*x!amp.unknown>

// CHECK-LABEL: @once(%x: tensor<2x3xf32>) -> tensor<2x3xf16>
func.func private @once(%x: !open) -> !open {
  %y = amp.cast %x to f16 : !open -> !open
  return %y : !open
}

// CHECK-LABEL: @twice(%x: tensor<?x3xf32>) -> tensor<?x3xf32>
func.func private @twice(%x: !open) -> !open {
  return %x : !open
}

// Code outside the module may call this one with any size.
// CHECK-LABEL: @exported(%x: tensor<?x?xf32>)
func.func @exported(%x: tensor<?x?xf32>) {
  return
}

// CHECK-LABEL: @declared(tensor<?x?xf32>) -> tensor<*x!amp.unknown>
func.func private @declared(!open) -> !open

// CHECK-LABEL: @calls(%a: tensor<2x3xf32>, %b: tensor<5x3xf32>) -> (tensor<2x3xf16>, tensor<?x3xf32>)
// CHECK-NEXT: func.call @once(%a)
// CHECK-NEXT: %[[A:.*]] = tensor.cast %a : tensor<2x3xf32> to tensor<?x3xf32>
// CHECK-NEXT: func.call @twice(%[[A]])
func.func @calls(%a: tensor<2x?xf32>, %b: tensor<5x3xf32>) -> (tensor<?x3x!amp.unknown>, !open) {
  %first = tensor.cast %a : tensor<2x?xf32> to !open
  %second = tensor.cast %b : tensor<5x3xf32> to !open
  %half = func.call @once(%first) : (!open) -> !open
  %c = func.call @twice(%first) : (!open) -> !open
  %d = func.call @twice(%second) : (!open) -> !open
  %e = func.call @declared(%second) : (!open) -> !open
  %loose = tensor.cast %b : tensor<5x3xf32> to tensor<?x?xf32>
  func.call @exported(%loose) : (tensor<?x?xf32>) -> ()
  %sized = tensor.cast %half : !open to tensor<?x3x!amp.unknown>
  return %sized, %d : tensor<?x3x!amp.unknown>, !open
}

// CHECK-LABEL: @branches({{.*}}, %u: tensor<?x?xf16>) -> (tensor<?x3xf16>, tensor<?x?xf16>)
func.func @branches(%which: i1, %a: tensor<2x3xf32>, %b: tensor<5x3xf16>, %u: !open) -> (!open, !open) {
  %r, %s = scf.if %which -> (!open, !open) {
    %x = amp.cast %a to f16 : tensor<2x3xf32> -> !open
    scf.yield %x, %x : !open, !open
  } else {
    %y = amp.cast %b to f16 : tensor<5x3xf16> -> !open
    scf.yield %y, %u : !open, !open
  }
  return %r, %s : !open, !open
}

// A branch may not run, so it gives an outer value a rank but no size.
// CHECK-LABEL: @guarded(%which: i1, %x: tensor<?xf32>)
func.func @guarded(%which: i1, %x: tensor<*xf32>) {
  scf.if %which {
    %y = amp.cast %x to f16 : tensor<*xf32> -> tensor<4xf16>
  }
  return
}

// The first value keeps its sizes. The second takes the third's, which takes those of %b.
// CHECK-LABEL: @loop({{.*}}) -> (tensor<2x3xf32>, tensor<?x3xf32>)
// CHECK: amp.cast %kept to f16 : tensor<2x3xf32> -> tensor<2x3xf16>
func.func @loop(%n: index, %a: tensor<2x3xf32>, %b: tensor<5x3xf32>) -> (!open, !open) {
  %start = tensor.cast %a : tensor<2x3xf32> to !open
  %other = tensor.cast %b : tensor<5x3xf32> to !open
  %r:3 = scf.for %i = %n to %n step %n iter_args(%kept = %start, %second = %start, %third = %start) -> (!open, !open, !open) {
    %half = amp.cast %kept to f16 : !open -> !open
    %next = amp.cast %half to f32 : !open -> !open
    scf.yield %next, %third, %other : !open, !open, !open
  }
  return %r#0, %r#1 : !open, !open
}

// CHECK-LABEL: @while({{.*}}) -> tensor<4xf16>
func.func @while(%go: i1, %a: tensor<4xf32>) -> !open {
  %start = tensor.cast %a : tensor<4xf32> to !open
  %r = scf.while (%x = %start) : (!open) -> !open {
    %half = amp.cast %x to f16 : !open -> !open
    scf.condition(%go) %half : !open
  } do {
  ^bb0(%y: !open):
    %full = amp.cast %y to f32 : !open -> !open
    scf.yield %full : !open
  }
  return %r : !open
}

// CHECK-LABEL: @recursive(%go: i1, %x: tensor<4xf16>) -> tensor<4xf16>
func.func private @recursive(%go: i1, %x: !open) -> !open {
  %r = scf.if %go -> (!open) {
    %again = func.call @recursive(%go, %x) : (i1, !open) -> !open
    scf.yield %again : !open
  } else {
    scf.yield %x : !open
  }
  return %r : !open
}

func.func @recurse(%go: i1, %a: tensor<4xf32>) -> !open {
  %half = amp.cast %a to f16 : tensor<4xf32> -> !open
  %r = func.call @recursive(%go, %half) : (i1, !open) -> !open
  return %r : !open
}

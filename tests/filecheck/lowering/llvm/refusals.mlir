// RUN: narrowcast-opt %s -t llvm --split-input-file --verify-diagnostics

builtin.module attributes {narrowcast.cpu = "haswell"} {
  func.func @main() {
    // expected-error @below {{the buffer has no slot; run plan-memory first}}
    %buffer = machine.alloc [] : memref<?xf32>
    return
  }
}

// -----

builtin.module attributes {narrowcast.cpu = "haswell"} {
  func.func @main() {
    // expected-error @below {{machine.nest cannot be compiled}}
    machine.nest [] {
      machine.yield
    }
    return
  }
}

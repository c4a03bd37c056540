// RUN: narrowcast-opt %s --allow-unregistered-dialect --disable-verify | filecheck %s
// RUN: not narrowcast-opt %s --allow-unregistered-dialect 2>&1 | filecheck %s --check-prefix VERIFIED
// RUN: not narrowcast-opt %s 2>&1 | filecheck %s --check-prefix REGISTERED

%x = "other.op"() ({ "other.end"() : () -> () }) : () -> ui8
%y = arith.addi %x, %x : ui8

// CHECK:      %y = arith.addi %x, %x : ui8
// VERIFIED:   unchecked.mlir:6:6: error: arith.addi: integers here must be signless
// REGISTERED: unchecked.mlir:5:6: error: unknown operation 'other.op'

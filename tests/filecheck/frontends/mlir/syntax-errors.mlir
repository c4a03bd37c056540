// RUN: narrowcast-opt --split-input-file --verify-diagnostics %s
// -----
// expected-error @+1 {{300 is out of range for i8}}
%c = arith.constant dense<300> : tensor<i8>
// -----
// expected-error @+1 {{300 is out of range for type i8}}
%c = arith.constant 300 : i8
// -----
// expected-error @+1 {{-1 is out of range for ui8}}
%c = arith.constant dense<[-1]> : tensor<1xui8>
// -----
// expected-error @+1 {{out of range for index}}
%c = arith.constant dense<18446744073709551616> : tensor<index>
// -----
// expected-error @+1 {{expected an integer for i32, not 1.5}}
%c = arith.constant dense<1.5> : tensor<i32>
// -----
// expected-error @+1 {{expected a value of type f32}}
%c = arith.constant dense<[true]> : tensor<1xf32>
// -----
// expected-error @+1 {{these are not the bits of an f16}}
%c = arith.constant dense<0x7F800000> : tensor<f16>
// -----
// expected-error @+1 {{this list has 1 items, but the type says 2}}
%c = arith.constant dense<[[1, 2], [3]]> : tensor<2x2xi8>
// -----
// expected-error @+1 {{needs 8 bytes, but the constant has 5}}
%c = arith.constant dense<"0x0000000000"> : tensor<2xf32>
// -----
// expected-error @+1 {{needs 8 bytes, but the constant has 0}}
%c = arith.constant dense<> : tensor<2xf32>
// -----
// expected-error @+1 {{starts with "0x"}}
%c = arith.constant dense<"0102"> : tensor<2xi8>
// -----
// expected-error @+1 {{two hex digits for each byte}}
%c = arith.constant dense<"0x1G"> : tensor<i8>
// -----
// expected-error @+1 {{write constants of i4 as a list}}
%c = arith.constant dense<"0x0102"> : tensor<2xi4>
// -----
// expected-error @+1 {{splat constants add up to more than 1 GiB}}
%c = arith.constant dense<0.0> : tensor<1000000x1000000xf32>
// -----
// expected-error @+1 {{splat constants add up to more than 1 GiB}}
%c = arith.constant dense<"0x01"> : tensor<1000000x1000000xi8>
// -----
// expected-error @+1 {{no blob for the resource 'absent'}}
%c = arith.constant dense_resource<absent> : tensor<2xf32>
// -----
// expected-error @+1 {{needs 8 bytes, but the constant has 4}}
%c = arith.constant dense_resource<short> : tensor<2xf32>
{-# dialect_resources: { builtin: { short: "0x040000000000803F" } } #-}
// -----
// expected-error @+1 {{the resource 'w' has two blobs}}
{-# dialect_resources: { builtin: { w: "0x04000000", w: "0x04000000" } } #-}
// -----
// expected-error @+1 {{an array holds integers or floats}}
"test.op"() {a = array<index: 1>} : () -> ()
// -----
// expected-error @+1 {{this string has no closing quote}}
"test.op"() {a = "a long string on which a backtracking pattern would never finish} : () -> ()
// -----
// expected-error @+1 {{unexpected character '“'}}
"test.op"() {a = “b”} : () -> ()
// -----
// expected-error @+1 {{unknown operation 'arith.nothing'}}
arith.nothing
// -----
// expected-error @+1 {{expected an operation}}
}
// -----
// expected-error @+1 {{%missing is not defined}}
%y = arith.negf %missing : f32
%z = arith.negf %y : f32
// -----
// expected-error @+1 {{arith.constant has 1 results, not 2}}
%a, %b = arith.constant 1 : i8
// -----
// expected-error @+1 {{#nowhere is not defined as a location}}
%c = arith.constant 1 : i8 loc(#nowhere)
// -----
// expected-error @+1 {{linalg.generic is malformed}}
linalg.generic {indexing_maps = 1}
// -----
// expected-error @+1 {{expected 2 in ins(...), not 1}}
linalg.matmul ins(%a : tensor<2x2xf32>)
// -----
// expected-error @+1 {{expected cast_signed or cast_unsigned}}
linalg.matmul {cast = #linalg.type_fn<round>} ins(%a, %a : f32, f32) outs(%a : f32)

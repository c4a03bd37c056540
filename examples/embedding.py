"""A small compiler that embeds narrowcast's dialects and passes in its own xDSL context.

Its language is a line such as "dense 32, relu, dense 4". It has a dialect of its own, `net`, and
leaves types, mixed precision and machine code to narrowcast.
"""

from dataclasses import dataclass

import numpy as np
from xdsl.builder import ImplicitBuilder
from xdsl.context import Context
from xdsl.dialects import arith, builtin, func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, NameLoc, StringAttr, TensorType, f32
from xdsl.ir import Dialect
from xdsl.irdl import irdl_op_definition, operand_def, result_def
from xdsl.passes import ModulePass, PassPipeline
from xdsl.rewriter import Rewriter
from xdsl.transforms.canonicalize import CanonicalizePass

import narrowcast
from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import constant_op
from narrowcast.dialects.inference import InferringOp, Known
from narrowcast.registry import DIALECTS, PASSES

UNKNOWN_TYPE = Known().type


@irdl_op_definition
class DenseOp(InferringOp):
    """input @ weights + bias. Being an `InferringOp` lets `infer-types` see through it."""

    name = "net.dense"
    input = operand_def()
    weights = operand_def()
    bias = operand_def()
    result = result_def()

    def implied_types(self):
        weights, rows = Known.of(self.weights), Known.of(self.input).shape
        yield self.input, Known(weights.dtype, (DYNAMIC_INDEX, weights.shape[0]))
        if rows is not None:
            yield self.result, Known(weights.dtype, (rows[0], weights.shape[1]))


Net = Dialect("net", [DenseOp])


@dataclass(frozen=True)
class LowerNetPass(ModulePass):
    name = "lower-net"

    def apply(self, ctx, op):
        for dense in [each for each in op.walk() if isinstance(each, DenseOp)]:
            product = scalar.DotOp(dense.input, dense.weights)
            biased = scalar.ElementwiseOp("add", product.result, dense.bias)
            # The location carries the layer's name, by which `amp-convert` takes overrides.
            product.location = biased.location = dense.location
            Rewriter.replace_op(dense, [product, biased])


def new_context():
    context = Context()
    for dialect in (builtin.Builtin, func.Func, arith.Arith, Net):
        context.load_dialect(dialect)
    for name in ("amp", "scalar"):
        context.register_dialect(name, DIALECTS[name])
    return context


def front_end(source, width, rng):
    """A module whose types are mostly still unknown, and the weights that it holds."""
    main = func.FuncOp("main", ([TensorType(f32, [DYNAMIC_INDEX, width])], [UNKNOWN_TYPE]))
    layers = []
    with ImplicitBuilder(main.body) as (value,):
        for word, *sizes in map(str.split, source.split(",")):
            if word == "dense":
                rows, width = width, int(sizes[0])
                weights = rng.standard_normal((rows, width), np.float32) / rows**0.5
                layers.append((weights, rng.standard_normal(width, np.float32)))
                operands = [value, *map(constant_op, layers[-1])]
                op = DenseOp.build(operands=operands, result_types=[UNKNOWN_TYPE])
                op.location = NameLoc(StringAttr(f"dense{len(layers)}"), builtin.NoneAttr())
            else:
                op = scalar.ElementwiseOp(word, value)
            value = op.result
        func.ReturnOp(value)
    return ModuleOp([main]), layers


def optimize(module, passes):
    """Run a pipeline that mixes this compiler's passes with xDSL's and narrowcast's."""
    known = {"lower-net": lambda: LowerNetPass, "canonicalize": lambda: CanonicalizePass} | PASSES
    PassPipeline.parse_spec(known, passes).apply(new_context(), module)
    module.verify()


def main():
    rng = np.random.default_rng(0)
    module, layers = front_end("dense 64, relu, dense 64, tanh, dense 4", 32, rng)
    optimize(module, "infer-types,lower-net,amp-convert{dtype=f16 keep=dense3},canonicalize")
    for op in module.walk():
        if isinstance(op, scalar.DotOp):
            print(f"{op.location.desc.data}: {op.lhs.type} by {op.rhs.type} -> {op.result.type}")

    x = rng.standard_normal((5, 32), np.float32)
    (y,) = narrowcast.compile(module)(x)
    (w1, b1), (w2, b2), (w3, b3) = layers
    exact = np.tanh(np.maximum(x @ w1 + b1, 0) @ w2 + b2) @ w3 + b3
    print(f"largest error against NumPy in f32: {np.abs(y - exact).max():.1e}")


if __name__ == "__main__":
    main()

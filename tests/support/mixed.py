"""Small f32 programs in the `scalar` dialect, and `amp-convert` on copies of them."""

import numpy as np
from support.passes import transformed
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import IndexType, ModuleOp, TensorType
from xdsl.ir import Block, Region

from narrowcast.dialects import scalar
from narrowcast.dialects.arrays import constant_op, element_type_of
from narrowcast.frontends.mlir import verify
from narrowcast.lowering.to_linalg import ConvertToLinalgPass
from narrowcast.transforms.amp_convert import AmpConvertPass


def program(body, *inputs):
    """A module whose @main takes arrays like `inputs`, and returns the list `body(*values)`."""
    block = Block(arg_types=[TensorType(element_type_of(x.dtype), x.shape) for x in inputs])
    with ImplicitBuilder(block) as arguments:
        end = func.ReturnOp(*body(*arguments))
    module = ModuleOp([func.FuncOp("main", (block.arg_types, end.operand_types), Region(block))])
    verify(module)
    return module


def constant(values):
    return constant_op(np.asarray(values, np.float32)).result


def dot(a, b):
    return scalar.DotOp(a, b).result


def apply(kind, *values):
    return scalar.ElementwiseOp(kind, *values).result


def by_rows(kind, x):
    return scalar.ReduceOp(kind, x, [-1], keep_dims=True).result


def softmax(x):
    powers = apply("exp", apply("sub", x, by_rows("max", x)))
    return apply("div", powers, by_rows("sum", powers))


def normalized(x, epsilon=1e-5):
    centred = apply("sub", x, by_rows("mean", x))
    variance = by_rows("mean", apply("pow", centred, constant(2)))
    return apply("div", centred, apply("sqrt", apply("add", variance, constant(epsilon))))


def loop(trips, x, step):
    bounds = [arith.ConstantOp.from_int_and_width(n, IndexType()) for n in (0, trips, 1)]
    with ImplicitBuilder(block := Block(arg_types=[IndexType(), x.type])) as (_, carried):
        scf.YieldOp(step(carried))
    return scf.ForOp(*bounds, [x], block).results[0]


def branch(condition, x, when_true, when_false):
    regions = [Region(Block()), Region(Block())]
    for region, step in zip(regions, (when_true, when_false)):
        with ImplicitBuilder(region):
            scf.YieldOp(step(x))
    return scf.IfOp(condition, [x.type], *regions).results[0]


def converted(module, dtype, **options):
    return transformed(module, AmpConvertPass(dtype, **options))


def in_linalg(module):
    return transformed(module, ConvertToLinalgPass())


def constants_in(module, dtype):
    """The tensor constants that hold a dtype, such as "f16"."""
    found = (op for op in module.walk() if isinstance(op, arith.ConstantOp))
    return [op for op in found if str(op.result.type).endswith(f"x{dtype}>")]

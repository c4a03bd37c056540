"""Builds programs of `scalar` ops, and runs them in every way that narrowcast can."""

import numpy as np
from support.passes import transformed
from support.upstream import BUFFERIZE
from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, ModuleOp, TensorType
from xdsl.ir import Block, Region

import narrowcast
from narrowcast.dialects.arrays import constant_op, element_type_of
from narrowcast.transforms.scalar_to_rank1 import ScalarToRank1Pass

RUNNERS = (narrowcast.reference, narrowcast.compile)

UPSTREAM_PASSES = [
    "--inline=default-pipeline=",  # Upstream mistypes a call whose callee returns a cast.
    f"{BUFFERIZE} allow-return-allocs-from-loops",
    "--convert-math-to-llvm=approximate-log1p=false",
    "--convert-math-to-libm",  # LLVM has no intrinsic for erf and a few others.
]


class Function:
    """A function under construction, with the arrays that it is to be called on."""

    def __init__(self):
        self.block, self.arrays, self.callees = Block(), [], []

    def argument(self, array, dynamic=False):
        """`dynamic` is one flag, or one for each axis."""
        array = np.asarray(array)
        shape = np.where(dynamic, DYNAMIC_INDEX, np.array(array.shape, np.int64)).tolist()
        self.arrays.append(array)
        type = TensorType(element_type_of(array.dtype), shape)
        return self.block.insert_arg(type, len(self.block.args))

    def add(self, op):
        """The op's result, or a list if it has several."""
        self.block.add_op(op)
        return op.results[0] if len(op.results) == 1 else list(op.results)

    def constant(self, array):
        return self.add(constant_op(np.asarray(array)))

    def call(self, body, *operands):
        """Call a new function, whose results are `body(function, *arguments)`."""
        inner = Function()
        inner.block = Block(arg_types=[operand.type for operand in operands])
        name = f"callee{len(self.callees)}"
        self.callees.append(
            callee := inner._finish(name, body(inner, *inner.block.args), "private")
        )
        return self.add(func.CallOp(name, operands, callee.function_type.outputs.data))

    def module(self, results):
        return ModuleOp([*self.callees, self._finish("main", results)])

    def _finish(self, name, results, visibility=None):
        results = results if isinstance(results, list) else [results]
        self.block.add_op(func.ReturnOp(*results))
        types = self.block.arg_types, [result.type for result in results]
        return func.FuncOp(name, types, Region(self.block), visibility)


def at_rank1(module):
    return transformed(module, ScalarToRank1Pass())

"""Calls out of a program, which is what `scalar.world` ops become in upstream dialects.

A service is a function without a body, whose attribute `narrowcast.service` names what it does. It
takes tensors, then an `index` for each dynamic size of its result, and returns at most one tensor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.dialects import func
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, ModuleOp, StringAttr, TensorType
from xdsl.ir import Operation
from xdsl.traits import SymbolTable

from narrowcast import world
from narrowcast.dialects.arrays import Array
from narrowcast.dialects.inference import Known
from narrowcast.errors import Error, OperationError
from narrowcast.signature import Parameter, Signature

SERVICE = "narrowcast.service"


def is_service(op: Operation | None) -> bool:
    return isinstance(op, func.FuncOp) and SERVICE in op.attributes and not op.body.blocks


def needs_world(module: ModuleOp) -> bool:
    return any(is_service(op) or op.name.startswith("scalar.world.") for op in module.walk())


def require_fit(array: Array, result: Parameter) -> None:
    """What a service gives depends on other ranks, so no type can vouch for it."""
    fits = array.dtype == result.dtype and array.ndim == len(result.shape)
    if not fits or any(size not in (None, n) for size, n in zip(result.shape, array.shape)):
        raise Error(f"it gives {array.dtype}{list(array.shape)}, which does not fit the {result}")


@dataclass(frozen=True)
class Service:
    name: str
    inputs: tuple[Parameter, ...]
    results: tuple[Parameter, ...]

    @classmethod
    def called_by(cls, op: Operation) -> Service | None:
        callee = SymbolTable.lookup_symbol(op, op.callee) if isinstance(op, func.CallOp) else None
        return cls.of(callee) if isinstance(callee, func.FuncOp) and is_service(callee) else None

    @classmethod
    def of(cls, declaration: func.FuncOp) -> Service:
        name, type = declaration.attributes[SERVICE], declaration.function_type
        inputs, outputs = type.inputs.data, type.outputs.data
        count = sum(isinstance(each, TensorType) for each in inputs)
        sizes = [n for each in outputs for n in Known.of(each).shape or () if n == DYNAMIC_INDEX]
        if (
            not isinstance(name, StringAttr)
            or inputs[count:] != (IndexType(),) * len(sizes)
            or [isinstance(each, TensorType) for each in outputs] not in ([], [True])
        ):
            raise OperationError(
                declaration,
                f"{SERVICE} must be a string, on a function from tensors, and an index for each "
                "dynamic size of its result, to at most one tensor",
            )
        signature = Signature.of(declaration)
        return cls(name.data, signature.arguments[:count], signature.results)

    def run(self, inputs: Sequence[Array], shapes: Sequence[Sequence[int]]) -> list[Array]:
        """The results, which have these shapes."""
        arrays = [array.view(each.dtype) for array, each in zip(inputs, self.inputs)]
        results = world.join().serve(self.name, arrays)
        if len(results) != len(self.results):
            raise Error(f"the service has {len(results)} results, not {len(self.results)}")
        for array, result, shape in zip(results, self.results, shapes):
            require_fit(array, Parameter("result", result.dtype, result.shape))
            require_fit(array, Parameter("result", result.dtype, tuple(shape)))
        return results

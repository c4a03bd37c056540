"""What a converter is given: one node's inputs and attributes, and a place to put its ops."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, LocationAttr, TensorType
from xdsl.ir import Attribute, Block, Operation, SSAValue

from narrowcast.dialects.arrays import Array, constant_op, element_type_of
from narrowcast.dialects.shapes import Shape
from narrowcast.errors import Error

OpT = TypeVar("OpT", bound=Operation)


@dataclass(eq=False)
class Value:
    """An ONNX value. A constant stays an array, and gets an op only once some op reads it."""

    ssa: SSAValue | None = None
    array: Array | None = None

    @property
    def type(self) -> TensorType:
        if self.array is not None:
            return TensorType(element_type_of(self.array.dtype), self.array.shape)
        return cast("SSAValue[TensorType]", self.ssa).type

    @property
    def shape(self) -> Shape:
        return self.type.get_shape()

    @property
    def element(self) -> Attribute:
        return self.type.element_type


def shape_text(shape: Sequence[int]) -> str:
    return f"[{', '.join('?' if size == DYNAMIC_INDEX else str(size) for size in shape)}]"


@dataclass
class Emitter:
    """Appends ops to a block, all with one location."""

    block: Block
    location: LocationAttr

    def insert(self, op: OpT) -> OpT:
        op.location = self.location
        self.block.add_op(op)
        return op

    def emit(self, op: Operation) -> SSAValue:
        """Insert an op with one result."""
        return self.insert(op).results[0]

    def operand(self, value: Value) -> SSAValue:
        if value.ssa is None:
            value.ssa = self.emit(constant_op(cast(Array, value.array)))
        return value.ssa

    def index(self, number: int) -> SSAValue:
        return self.emit(arith.ConstantOp(IntegerAttr(number, IndexType())))

    def size(self, value: Value, axis: int) -> SSAValue:
        return self.emit(tensor.DimOp(self.operand(value), self.index(axis)))

    def require_equal(self, size: SSAValue, expected: int, message: str) -> None:
        """End the call with an error unless a size that is only known then is as expected."""
        equal = self.emit(arith.CmpiOp(size, self.index(expected), "eq"))
        self.insert(cf.AssertOp(equal, message))


@dataclass
class Node(Emitter):
    """One ONNX node, whose inputs and attributes have been checked against its schema."""

    inputs: dict[str, Value]
    """By their names in the schema; absent ones are left out."""
    attributes: dict[str, Any]

    def integers(self, name: str) -> list[int] | None:
        """A list that is an attribute in early opsets and a constant input in later ones."""
        if name not in self.inputs:
            return self.attributes.get(name)
        array = self.inputs[name].array
        if array is None:
            raise Error(f"its {name} must be a constant; computed ones are not supported")
        if array.dtype.kind != "i" or array.ndim > 1:
            raise Error(f"its {name} must be a list of integers, not {self.inputs[name].type}")
        return array.ravel().tolist()

    def flag(self, name: str) -> bool:
        value = self.attributes.get(name, 0)
        if value not in (0, 1):
            raise Error(f"{name} must be 0 or 1, not {value}")
        return bool(value)


@dataclass(frozen=True)
class Converter:
    """How one ONNX op is imported."""

    convert: Callable[[Node], Sequence[Value]]
    """Returns every output that the op can have."""
    attributes: Collection[str] = ()
    """Those that `convert` honours. A node with any other is refused."""

"""What is known of a tensor's type, and the interface by which `infer-types` learns more."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, TensorType, UnrankedTensorType
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import IRDLOperation, base, irdl_attr_definition
from xdsl.utils.exceptions import VerifyException

Shape: TypeAlias = tuple[int, ...]


@irdl_attr_definition
class UnknownType(ParametrizedAttribute, TypeAttribute):
    """The element type of a tensor whose dtype is still to be inferred."""

    name = "amp.unknown"


UNKNOWN = UnknownType()

# The constraint for an operand or a result that may still be unranked.
ANY_TENSOR = base(TensorType) | base(UnrankedTensorType)


@dataclass(frozen=True)
class Known:
    """A dtype and a shape. None is `!amp.unknown` or `*`, and a size of DYNAMIC_INDEX is `?`."""

    dtype: Attribute | None = None
    shape: Shape | None = None

    @classmethod
    def of(cls, source: SSAValue | Attribute) -> Known:
        """What a type, or a value's type, states. Whatever is not a tensor has no shape."""
        type = source.type if isinstance(source, SSAValue) else source
        element = cast(TensorType, type).element_type if is_tensor(type) else type
        shape = type.get_shape() if isinstance(type, TensorType) else None
        return cls(None if isinstance(element, UnknownType) else element, shape)

    @property
    def type(self) -> Attribute:
        """The tensor type that states this much."""
        element = UNKNOWN if self.dtype is None else self.dtype
        if self.shape is None:
            return UnrankedTensorType(element)
        return TensorType(element, self.shape)

    def merged(self, other: Known) -> Known | None:
        """What the two say together; None if they contradict each other."""
        if None not in (self.dtype, other.dtype) and self.dtype != other.dtype:
            return None
        dtype = other.dtype if self.dtype is None else self.dtype
        if self.shape is None or other.shape is None:
            return Known(dtype, other.shape if self.shape is None else self.shape)
        pairs = list(zip(self.shape, other.shape))
        if len(self.shape) != len(other.shape) or any(
            a != b and DYNAMIC_INDEX not in (a, b) for a, b in pairs
        ):
            return None
        return Known(dtype, tuple(b if a == DYNAMIC_INDEX else a for a, b in pairs))


Implied: TypeAlias = Iterable[tuple[SSAValue, Known]]


def is_tensor(type: Attribute) -> bool:
    return isinstance(type, TensorType | UnrankedTensorType)


def is_settled(type: Attribute) -> bool:
    """Whether the dtype and the rank are known. Sizes may wait until the program runs."""
    element = cast(TensorType, type).element_type if isinstance(type, TensorType) else type
    return not isinstance(element, UnknownType | UnrankedTensorType)


def unsettled_cause(subject: str, type: Attribute) -> str:
    if Known.of(type).dtype is not None:
        return f"{subject} has the type {type}, whose rank infer-types has not settled; state it"
    return (
        f"{subject} has the type {type}, whose dtype infer-types has not settled; "
        "state it, or run amp-infer-unknown"
    )


def same_dtype(*values: SSAValue) -> Implied:
    """For `implied_types`: these values hold one dtype."""
    dtypes = (Known.of(value).dtype for value in values)
    shared = Known(dtype=next((dtype for dtype in dtypes if dtype is not None), None))
    return [(value, shared) for value in values]


def same_shape(a: SSAValue, b: SSAValue) -> Implied:
    """For `implied_types`: two tensors have one shape."""
    return [(b, Known(shape=Known.of(a).shape)), (a, Known(shape=Known.of(b).shape))]


class InferringOp(IRDLOperation, ABC):
    """An op that takes part in `infer-types`. It must verify while its types are not settled."""

    @abstractmethod
    def implied_types(self) -> Implied:
        """Pairs of an operand or a result, and what the op's present types imply about it.

        Say only what holds in every run that succeeds. A value may come up several times or never.
        The caller merges each pair into the value's type, reports a contradiction, and asks again
        after every change. For a contradiction that no pair expresses, raise `VerifyException`.
        """

    def default_types(self) -> Implied:
        """Like `implied_types`, for what to assume once nothing else can decide it."""
        return ()

    def verify_implied(self, constraint: str, implied: Implied | None = None) -> None:
        """For `verify_`: no type contradicts `implied`, which by default is `implied_types()`."""
        for value, known in self.implied_types() if implied is None else implied:
            if Known.of(value).merged(known) is None:
                kind = "result" if value.owner is self else "operand"
                index = list(self.results if value.owner is self else self.operands).index(value)
                raise VerifyException(
                    f"({constraint}) {kind} {index} is {value.type}, "
                    f"but must {requirement(known, Known.of(value))}"
                )


def requirement(wanted: Known, found: Known) -> str:
    """The part of `wanted` that `found` contradicts, in words that can follow "must"."""
    if Known(found.dtype).merged(Known(wanted.dtype)) is None:
        return f"hold {wanted.dtype}"
    sizes = ("?" if size == DYNAMIC_INDEX else str(size) for size in wanted.shape or ())
    return f"have the shape [{', '.join(sizes)}]"

"""The `scalar` dialect: NumPy's tensor ops, in which rank 0 is a real rank."""

from xdsl.ir import Dialect

from narrowcast.dialects.scalar import world
from narrowcast.dialects.scalar.base import PureOp, ScalarOp
from narrowcast.dialects.scalar.elementwise import CheckNonFiniteOp, ConvertOp, ElementwiseOp
from narrowcast.dialects.scalar.kinds import KINDS
from narrowcast.dialects.scalar.layout import (
    AddAxisOp,
    CopyOp,
    IsScalarOp,
    RemoveAxisOp,
    ShapeOfOp,
    UnpackOp,
)
from narrowcast.dialects.scalar.reductions import DotOp, ReduceOp
from narrowcast.dialects.scalar.subtensor import SubtensorOp
from narrowcast.dialects.scalar.targets import BroadcastOp, ReduceToOp, ReshapeOp, TargetedOp

__all__ = [
    "KINDS",
    "AddAxisOp",
    "BroadcastOp",
    "CheckNonFiniteOp",
    "ConvertOp",
    "CopyOp",
    "DotOp",
    "ElementwiseOp",
    "IsScalarOp",
    "PureOp",
    "ReduceOp",
    "ReduceToOp",
    "RemoveAxisOp",
    "ReshapeOp",
    "Scalar",
    "ScalarOp",
    "ShapeOfOp",
    "SubtensorOp",
    "TargetedOp",
    "UnpackOp",
    "world",
]

Scalar = Dialect(
    "scalar",
    [
        AddAxisOp,
        BroadcastOp,
        CheckNonFiniteOp,
        ConvertOp,
        CopyOp,
        DotOp,
        ElementwiseOp,
        IsScalarOp,
        ReduceOp,
        ReduceToOp,
        RemoveAxisOp,
        ReshapeOp,
        ShapeOfOp,
        SubtensorOp,
        UnpackOp,
        *world.OPS,
    ],
)

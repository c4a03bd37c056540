"""The back end's own ops: fused loop nests, buffers and hardware instructions.

These exist only between the steps of `lower-to-cpu`. They are not a storage format, and they
trust their operands: the pass that makes one has checked the sizes and positions that it uses.
"""

from xdsl.ir import Dialect

from narrowcast.dialects.machine.buffers import (
    AllocOp,
    BufferOp,
    DataOp,
    PrefetchOp,
    ReadOp,
    ResultOp,
    WriteOp,
    buffer_type,
)
from narrowcast.dialects.machine.instructions import HostOp, InstructionOp, LanewiseOp, OpaqueOp
from narrowcast.dialects.machine.loops import (
    ContractOp,
    LoopsOp,
    NestOp,
    ParallelOp,
    ReduceOp,
    YieldOp,
)

__all__ = [
    "AllocOp",
    "BufferOp",
    "ContractOp",
    "DataOp",
    "HostOp",
    "InstructionOp",
    "LanewiseOp",
    "LoopsOp",
    "Machine",
    "NestOp",
    "OpaqueOp",
    "ParallelOp",
    "PrefetchOp",
    "ReadOp",
    "ReduceOp",
    "ResultOp",
    "WriteOp",
    "YieldOp",
    "buffer_type",
]

Machine = Dialect(
    "machine",
    [
        NestOp,
        ReduceOp,
        ContractOp,
        ParallelOp,
        YieldOp,
        ReadOp,
        WriteOp,
        PrefetchOp,
        AllocOp,
        ResultOp,
        DataOp,
        LanewiseOp,
        InstructionOp,
        OpaqueOp,
        HostOp,
    ],
)

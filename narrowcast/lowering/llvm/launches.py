"""Emits LLVM IR for the host function that `lower-to-gpu` has produced.

It is called like a function for the CPU, but all its buffers are on the device. It enqueues its
work through the CUDA driver API, whose functions it names as `cuGetProcAddress` does. Its `context`
is a row of words, laid out as in `Word`. For scratch it calls `allocate(context, ~slot, [bytes])`,
which is to fill in that slot's words.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

from llvmlite import ir
from xdsl.dialects import func, gpu
from xdsl.ir import Operation

from narrowcast.dialects import device, machine
from narrowcast.dialects.arrays import dtype_of
from narrowcast.errors import OperationError, place_of
from narrowcast.lowering.gpu.outline_kernels import COOPERATIVE
from narrowcast.lowering.llvm import accesses
from narrowcast.lowering.llvm.emitter import Constants, Emitter
from narrowcast.lowering.llvm.types import (
    BOOL,
    BYTE,
    INT,
    NULL,
    POINTER,
    SIZE,
    advance,
    call,
    llvm_type,
    on_stack,
    variable,
)


class Word(IntEnum):
    STREAM = 0
    STATUS = 1
    """The `CUresult` of a driver call that has failed."""
    CALLER = 2
    """For the use of `allocate`."""
    SLOTS = 3
    """From here on, each slot's address and the least size that it is too small for."""


# CUlaunchConfig: the grid's and the block's sizes, shared bytes, the stream, and the attributes.
_CONFIG = ir.LiteralStructType([*[INT] * 7, POINTER, POINTER, INT])
# CUlaunchAttribute: an id, padding, and a union of 64 bytes.
_ATTRIBUTE = ir.LiteralStructType([INT] * 18)
_COOPERATIVE, _CLUSTER_DIMENSION = 2, 4
_MAX_GRID = (2**31 - 1, 65535, 65535)


def kernel_name(op: gpu.LaunchFuncOp) -> str:
    return op.kernel.nested_references.data[-1].data


def kernel_symbol(name: str) -> str:
    """The symbol whose address is to be this kernel's `CUfunction`."""
    return f"kernel.{name}"


def call_driver(builder: ir.IRBuilder, context: Any, name: str, *arguments: Any) -> Any:
    """Whether the call succeeds."""
    status = call(builder, name, INT, arguments)
    succeeds = builder.icmp_signed("==", status, INT(0))
    with builder.if_then(builder.not_(succeeds), likely=False):
        builder.store(builder.zext(status, SIZE), word_at(builder, context, Word.STATUS))
    return succeeds


def word_at(builder: ir.IRBuilder, context: Any, position: int) -> Any:
    return advance(builder, context, int(position), SIZE)


class _DeviceScratch:
    def __init__(self, builder: ir.IRBuilder, allocate: Any, context: Any) -> None:
        self.builder, self.allocate, self.context = builder, allocate, context

    def block(self, slot: int, size: Any) -> Any:
        """At least `size` bytes, or null."""
        builder = self.builder
        block, limit = (word_at(builder, self.context, Word.SLOTS + 2 * slot + n) for n in range(2))
        too_small = builder.icmp_unsigned(">=", size, builder.load(limit, typ=SIZE))
        with builder.if_then(too_small, likely=False):
            builder.store(size, sizes := on_stack(builder, SIZE, 1))
            builder.store(builder.call(self.allocate, [self.context, SIZE(~slot), sizes]), block)
        return builder.load(block, typ=POINTER)

    def leave(self) -> None:
        """The blocks belong to the caller."""


class HostEmitter(Emitter):
    def __init__(
        self,
        module: ir.Module,
        function: func.FuncOp,
        symbol: str,
        constants: Constants,
        multiprocessors: int,
    ) -> None:
        self.multiprocessors = multiprocessors
        super().__init__(module, function, symbol, constants)

    def _plan_slots(self, allocs: Sequence[machine.AllocOp]) -> None:
        builder = self.builder
        slots = dict.fromkeys(op.slot.value.data for op in allocs if op.slot is not None)
        self.placed, self.heap_slots = {}, {slot: number for number, slot in enumerate(slots)}
        self.scratch: Any = _DeviceScratch(builder, self.allocate, self.context)
        self.stream = builder.load(word_at(builder, self.context, Word.STREAM), typ=POINTER)
        # The driver copies what it is given, so one stack area serves every launch.
        self.config, self.attribute = (on_stack(builder, x, 1) for x in (_CONFIG, _ATTRIBUTE))
        self.parameters: dict[int, tuple[Any, Any]] = {}

    def _op(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        match op:
            case gpu.LaunchFuncOp():
                self._launch(op)
                return ()
            case device.MultiprocessorsOp():
                return [SIZE(self.multiprocessors)]
            case machine.ReadOp():
                return [self._read_back(op, *operands)]
            case machine.WriteOp() | machine.PrefetchOp() | machine.HostOp():
                raise OperationError(op, f"{op.name} cannot reach the GPU's memory from the host")
            case _:
                return super()._op(op, operands)

    def _driver(self, op: Operation, failure: str, name: str, *arguments: Any) -> None:
        succeeds = call_driver(self.builder, self.context, name, *arguments)
        self._require(succeeds, f"{place_of(op)}: {failure}")

    def _read_back(self, op: machine.ReadOp, buffer: Any, offset: Any, mask: Any = None) -> Any:
        """This waits for the stream."""
        builder, type = self.builder, llvm_type(op.result.type)
        size = SIZE(dtype_of(op.result.type).itemsize)
        source = builder.ptrtoint(advance(builder, buffer, builder.mul(offset, size)), SIZE)
        builder.store(SIZE(0), copy := on_stack(builder, SIZE, 1))
        failure = "a value cannot be read from the GPU"
        with builder.if_then(BOOL(1) if mask is None else mask):
            self._driver(op, failure, "cuMemcpyDtoHAsync", copy, source, size, self.stream)
            self._driver(op, failure, "cuStreamSynchronize", self.stream)
        return accesses.load(builder, copy, SIZE(0), None, type)

    def _launch(self, op: gpu.LaunchFuncOp) -> None:
        builder = self.builder
        grid = [self.values[x] for x in (op.gridSizeX, op.gridSizeY, op.gridSizeZ)]
        block = [self.values[x] for x in (op.blockSizeX, op.blockSizeY, op.blockSizeZ)]
        has_work, fits = BOOL(1), BOOL(1)
        for size, most in zip(grid, _MAX_GRID):
            has_work = builder.and_(has_work, builder.icmp_signed(">", size, SIZE(0)))
            fits = builder.and_(fits, builder.icmp_signed("<=", size, SIZE(most)))
        with builder.if_then(has_work, likely=True):
            self._require(fits, f"{place_of(op)}: the work is too large for one grid of the GPU")
            given = op.dynamicSharedMemorySize
            shared = INT(0) if given is None else self.values[given]
            attribute = self._launch_attribute(op)
            if attribute:
                self._fill(self.attribute, _ATTRIBUTE, attribute)
            sizes = [builder.trunc(size, INT) for size in (*grid, *block)]
            fields = [*sizes, shared, self.stream, self.attribute, INT(int(bool(attribute)))]
            self._fill(self.config, _CONFIG, fields)
            symbol = kernel_symbol(kernel_name(op))
            kernel = builder.module.globals.get(symbol) or variable(builder.module, symbol, BYTE)
            row = self._pointers_to([self.values[x] for x in op.kernelOperands])
            failure = "a kernel cannot be launched"
            self._driver(op, failure, "cuLaunchKernelEx", self.config, kernel, row, NULL)

    def _launch_attribute(self, op: gpu.LaunchFuncOp) -> list[Any]:
        cluster = [x for x in (op.clusterSizeX, op.clusterSizeY, op.clusterSizeZ) if x is not None]
        if cluster:
            sizes = [self.builder.trunc(self.values[size], INT) for size in cluster]
            return [INT(_CLUSTER_DIMENSION), INT(0), *sizes]
        return [INT(_COOPERATIVE), INT(0), INT(1)] if COOPERATIVE in op.attributes else []

    def _fill(self, address: Any, type: Any, fields: Sequence[Any]) -> None:
        """Store a structure whose other fields are zero."""
        value = type(None)
        for position, field in enumerate(fields):
            value = self.builder.insert_value(value, field, position)
        self.builder.store(value, address)

    def _pointers_to(self, values: Sequence[Any]) -> Any:
        builder, count = self.builder, len(values)
        if count not in self.parameters:
            self.parameters[count] = on_stack(builder, SIZE, count), on_stack(builder, SIZE, count)
        words, pointers = self.parameters[count]
        for position, value in enumerate(values):
            builder.store(value, word := word_at(builder, words, position))
            builder.store(word, word_at(builder, pointers, position))
        return pointers

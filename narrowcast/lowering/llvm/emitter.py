"""Emits LLVM IR for a function that `lower-to-cpu` has produced.

The emitted function takes a pointer for each argument, followed by that argument's dynamic sizes,
and then `allocate` and `context`. It calls `allocate(context, position, sizes)` for the memory of
each result. It returns null, or an error message; then the results hold nothing of use.

For `machine.host` it calls the function `host_name(callee)`, which returns null or a message too.
That takes an array of 64-bit words: the op's place as a C string, and then its operands.
For `machine.parallel` it calls `parts.SHARE`.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any
from urllib.parse import quote

import numpy as np
from llvmlite import ir
from xdsl.dialects import arith, cf, func, memref, scf, vector
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    MemRefType,
    bf16,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.arrays import HALVES, Array, dtype_of, to_array
from narrowcast.dialects.builder import kind_of
from narrowcast.errors import OperationError, place_of
from narrowcast.lowering.indices import constant_of
from narrowcast.lowering.llvm import accesses
from narrowcast.lowering.llvm.arithmetic import arithmetic
from narrowcast.lowering.llvm.loops import counting
from narrowcast.lowering.llvm.parts import PART, CaptureRoom, Captures, run_parts
from narrowcast.lowering.llvm.scratch import ALIGNMENT, Scratch, arena_offsets
from narrowcast.lowering.llvm.types import (
    BFLOAT,
    BYTE,
    INT,
    NULL,
    POINTER,
    SIZE,
    VOID,
    advance,
    call,
    checked_product,
    constant_text,
    define,
    define_private,
    is_null,
    llvm_type,
    not_null,
    on_stack,
    shaped_like,
    uniform,
)
from narrowcast.lowering.nests import is_inside
from narrowcast.lowering.plan_memory import allocs_of, stack_bytes, static_bytes

ALLOCATE = ir.FunctionType(POINTER, [POINTER, SIZE, POINTER])

Constants = Callable[[Array], ir.GlobalVariable]
"""Finds a constant a home, aligned to `ALIGNMENT`."""


def emit_function(
    module: ir.Module, function: func.FuncOp, symbol: str, constants: Constants
) -> ir.Function:
    return Emitter(module, function, symbol, constants).builder.function


def host_name(callee: str) -> str:
    return f"host.{quote(callee)}"


def _shape(value: SSAValue) -> tuple[int, ...]:
    assert isa(value.type, MemRefType)
    return value.type.get_shape()


class Emitter:
    def __init__(
        self, module: ir.Module, function: func.FuncOp, symbol: str, constants: Constants
    ) -> None:
        parameters = [
            type
            for argument in function.args
            for type in (POINTER, *[SIZE] * _shape(argument).count(DYNAMIC_INDEX))
        ]
        builder = define(module, symbol, POINTER, *parameters, ALLOCATE.as_pointer(), POINTER)
        self.builder, self.constants = builder, constants
        self.values: dict[SSAValue, Any] = {}
        self.shapes: dict[SSAValue, list[Any]] = {}
        given = iter(builder.function.args)
        for argument in function.args:
            self.values[argument] = next(given)
            self.shapes[argument] = [
                next(given) if size == DYNAMIC_INDEX else SIZE(size) for size in _shape(argument)
            ]
        self.allocate, self.context = given
        self.seat = SIZE(0)
        self._body(function, ())

    def _body(self, frame: func.FuncOp | machine.ParallelOp, arguments: Sequence[Any]) -> None:
        builder = self.builder
        self.exit = builder.append_basic_block("exit")
        self.messages: list[tuple[Any, Any]] = []
        self._plan_slots(allocs_of(frame))
        self._block(frame.body.block, arguments)
        self.messages.append((NULL, builder.block))
        builder.branch(self.exit)
        builder.position_at_end(self.exit)
        message = builder.phi(POINTER)
        for incoming in self.messages:
            message.add_incoming(*incoming)
        self.scratch.leave()
        builder.ret(message)

    def _plan_slots(self, allocs: Sequence[machine.AllocOp]) -> None:
        """Slots of a static size go on the stack or in one arena. Any other gets a block."""
        slots: dict[int, list[machine.AllocOp]] = {}
        for op in allocs:
            if op.slot is None:
                raise OperationError(op, "the buffer has no slot; run plan-memory first")
            slots.setdefault(op.slot.value.data, []).append(op)
        self.placed: dict[int, Any] = {}
        static: dict[int, int] = {}
        for slot, ops in slots.items():
            sizes = [size for op in ops if (size := static_bytes(op)) is not None]
            if all(op.on_stack is not None and stack_bytes(op) is not None for op in ops):
                self.placed[slot] = on_stack(self.builder, BYTE, max(1, *sizes))
                self.placed[slot].align = ALIGNMENT
            elif len(sizes) == len(ops):
                static[slot] = max(sizes)
        offsets, arena_size = arena_offsets(static)
        others = [slot for slot in slots if slot not in self.placed and slot not in offsets]
        self.heap_slots = {slot: number for number, slot in enumerate(others)}
        self.scratch = Scratch(self.builder, len(others) + bool(offsets), self.seat)
        if offsets:
            arena = self.scratch.block(len(others), SIZE(arena_size))
            self._require(not_null(self.builder, arena), "out of memory")
            self.placed |= {slot: advance(self.builder, arena, at) for slot, at in offsets.items()}

    def _block(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """Emit a block, and return what it yields."""
        self.values.update(zip(block.args, arguments))
        *ops, terminator = block.ops
        for op in ops:
            self.values.update(zip(op.results, self._op(op, [self.values[x] for x in op.operands])))
        return [self.values[value] for value in terminator.operands]

    def _op(self, op: Operation, operands: list[Any]) -> Sequence[Any]:
        builder = self.builder
        type: Any = llvm_type(op.results[0].type) if op.results else VOID
        match op:
            case _ if op.operands and kind_of(op).startswith(("arith.", "math.")):
                name = kind_of(op).partition(".")[2]
                value = arithmetic(builder, name, operands, type, op.properties | op.attributes)
                if value is None:
                    raise OperationError(op, f"{op.name} cannot be compiled")
                return [value]
            case arith.ConstantOp(value=DenseIntOrFPElementsAttr() as dense):
                return [type([*map(type.element, to_array(dense).tolist())])]
            case arith.ConstantOp(value=FloatAttr() as number) if number.type in HALVES:
                return [
                    type(int(np.array(number.value.data, dtype_of(number.type)).view(np.int16)))
                ]
            case arith.ConstantOp(value=FloatAttr() | IntegerAttr() as number):
                return [type(number.value.data)]
            case machine.ReadOp():
                mask = operands[2] if op.mask else None
                return [accesses.load(builder, operands[0], operands[1], mask, type)]
            case machine.WriteOp():
                accesses.store(
                    builder, operands[0], operands[1], operands[2], operands[3] if op.mask else None
                )
            case machine.PrefetchOp():
                accesses.prefetch(
                    builder,
                    operands[0],
                    operands[1],
                    llvm_type(get_element_type_or_self(op.buffer.type)),
                )
            case machine.InstructionOp():
                arguments = [
                    builder.bitcast(value, shaped_like(value.type, BFLOAT))
                    if get_element_type_or_self(given) == bf16
                    else value
                    for value, given in zip(operands, op.operand_types)
                ]
                return [call(builder, op.callee.data, type, arguments)]
            case machine.OpaqueOp():
                return [accesses.frozen(builder, operands[0])]
            case machine.DataOp():
                return [self.constants(to_array(op.value))]
            case machine.BufferOp():
                return [self._buffer(op, operands)]
            case memref.DimOp():
                return [self.shapes[op.source][constant_of(op.index) or 0]]
            case vector.BroadcastOp() if isinstance(operands[0], ir.Constant):
                return [type([operands[0]] * type.count)]
            case vector.BroadcastOp():
                first = builder.insert_element(type(None), operands[0], INT(0))
                return [
                    builder.shuffle_vector(first, first, uniform(ir.VectorType(INT, type.count), 0))
                ]
            case vector.ShuffleOp():
                lanes = ir.VectorType(INT, type.count)([*map(INT, op.mask.get_values())])
                return [builder.shuffle_vector(operands[0], operands[1], lanes)]
            case vector.ExtractOp():
                return [
                    builder.extract_element(operands[0], INT(op.static_position.get_values()[0]))
                ]
            case vector.BitcastOp():
                return [builder.bitcast(operands[0], type)]
            case cf.AssertOp():
                self._require(operands[0], op.msg.data)
            case machine.HostOp():
                self._host(op, operands)
            case machine.ParallelOp():
                self._parallel(op, *operands)
            case scf.ForOp():
                return self._loop(op, operands)
            case scf.WhileOp():
                return self._while(op, operands)
            case scf.IfOp():
                return self._branches(op, operands[0])
            case _:
                raise OperationError(op, f"{op.name} cannot be compiled")
        return ()

    def _text(self, text: str) -> Any:
        return constant_text(self.builder.module, text)

    def _require(self, condition: Any, message: str) -> None:
        self._leave_unless(condition, self._text(message))

    def _host(self, op: machine.HostOp, operands: Sequence[Any]) -> None:
        builder = self.builder
        words = on_stack(builder, SIZE, 1 + len(operands))
        for position, word in enumerate([self._text(place_of(op)), *operands]):
            builder.store(word, advance(builder, words, position, SIZE))
        message = call(builder, host_name(op.callee.data), POINTER, [words])
        self._leave_unless(is_null(builder, message), message)

    @cached_property
    def _capture_room(self) -> CaptureRoom:
        return CaptureRoom(self.builder)

    def _parallel(
        self, op: machine.ParallelOp, count: Any, work: Any, far: Any, inner: Any = None
    ) -> None:
        builder, part = self.builder, _PartEmitter(self, op)
        self.scratch.also_release(part.scratch)
        part.captures.store(builder, room := self._capture_room.fit(part.captures))
        body, share = part.builder.function, op.share.value.data
        message = run_parts(
            builder, body, room, count, work, share, far, inner or SIZE(0), self.seat
        )
        if part.can_fail:
            self._leave_unless(is_null(builder, message), message)

    def _leave_unless(self, condition: Any, text: Any) -> None:
        builder = self.builder
        self.messages.append((text, builder.block))
        holds = builder.append_basic_block()
        builder.cbranch(condition, holds, self.exit).set_weights([1 << 20, 1])
        builder.position_at_end(holds)

    def _buffer(self, op: machine.BufferOp, sizes: Sequence[Any]) -> Any:
        builder = self.builder
        slot = op.slot.value.data if isinstance(op, machine.AllocOp) and op.slot is not None else -1
        if slot in self.placed:
            return self.placed[slot]
        itemsize = dtype_of(get_element_type_or_self(op.buffer.type)).itemsize
        size, too_large = checked_product(builder, itemsize, sizes)
        self._require(builder.not_(too_large), f"{place_of(op)}: a tensor is too large to exist")
        if isinstance(op, machine.ResultOp):
            shape = on_stack(builder, SIZE, len(sizes))
            for axis, extent in enumerate(sizes):
                builder.store(extent, advance(builder, shape, axis, SIZE))
            memory = builder.call(
                self.allocate, [self.context, SIZE(op.position.value.data), shape]
            )
        else:
            memory = self.scratch.block(self.heap_slots[slot], size)
        self._require(not_null(builder, memory), f"{place_of(op)}: out of memory")
        return memory

    def _loop(self, op: scf.ForOp, operands: Sequence[Any]) -> Sequence[Any]:
        start, stop, step, *initial = operands
        if (constant_of(op.step) or 0) <= 0:
            positive = self.builder.icmp_signed(">", step, step.type(0))
            self._require(positive, f"{place_of(op)}: the step of a loop must be positive")
        with counting(self.builder, start, stop, step, initial) as loop:
            loop.updated = self._block(op.body.block, [loop.index, *loop.carried])
        return loop.carried

    def _while(self, op: scf.WhileOp, initial: Sequence[Any]) -> Sequence[Any]:
        builder, before = self.builder, self.builder.block
        head, body, after = (builder.append_basic_block(name) for name in ("while", "do", "done"))
        builder.branch(head)
        builder.position_at_end(head)
        carried = [builder.phi(value.type) for value in initial]
        goes_on, *forwarded = self._block(op.before_region.block, carried)
        builder.cbranch(goes_on, body, after)
        builder.position_at_end(body)
        for phi, first, later in zip(
            carried, initial, self._block(op.after_region.block, forwarded)
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        return forwarded

    def _branches(self, op: scf.IfOp, condition: Any) -> Sequence[Any]:
        builder, ends = self.builder, list[tuple[list[Any], Any]]()
        with builder.if_else(condition) as branches:
            for branch, region in zip(branches, op.regions):
                with branch:
                    yielded = self._block(region.block) if region.blocks else []
                    ends.append((yielded, builder.block))
        results = [builder.phi(llvm_type(type)) for type in op.result_types]
        for yielded, block in ends:
            for result, value in zip(results, yielded):
                result.add_incoming(value, block)
        return results


class _PartEmitter(Emitter):
    """Makes a function of the body of a `machine.parallel`."""

    def __init__(self, outer: Emitter, op: machine.ParallelOp) -> None:
        module = outer.builder.module
        builder = define_private(
            module, module.get_unique_name("part"), PART.return_type, *PART.args
        )
        self.builder, self.constants = builder, outer.constants
        address, *ends, self.seat = builder.function.args
        ops = list(op.body.walk())
        if stray := [x for x in ops if isinstance(x, machine.ResultOp | machine.HostOp)]:
            raise OperationError(stray[0], f"{stray[0].name} cannot run on another thread")
        used = dict.fromkeys(value for inner in ops for value in inner.operands)
        values = {x: outer.values[x] for x in used if not is_inside(x, op)}
        shapes = {x.source: outer.shapes[x.source] for x in ops if isinstance(x, memref.DimOp)}
        self.captures = Captures(chain(values.values(), *shapes.values()))
        load = partial(self.captures.load, builder, address)
        self.values = {value: load(emitted) for value, emitted in values.items()}
        self.shapes = {value: [*map(load, sizes)] for value, sizes in shapes.items()}
        self._body(op, ends)

    @property
    def can_fail(self) -> bool:
        return len(self.messages) > 1

"""Gives each block a random key that depends on the seed, the calls and the loop trips so far."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from zlib import crc32

from xdsl.dialects import arith, func, scf
from xdsl.dialects.builtin import (
    FunctionType,
    IndexType,
    ModuleOp,
    StringAttr,
    SymbolRefAttr,
    UnitAttr,
    i32,
    i64,
)
from xdsl.dialects.linalg import ops as linalg
from xdsl.ir import Attribute, Block, Operation, OpResult, Region, SSAValue, SSAValues
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove

from narrowcast.dialects.owners import block_of
from narrowcast.dialects.value_names import argument_attributes, mark_argument
from narrowcast.errors import OperationError
from narrowcast.signature import NAME
from narrowcast.transforms.editing import generic_like
from narrowcast.transforms.introduce_jitter_noise import Emitter
from narrowcast.transforms.names import without_names

SEED = "narrowcast.seed"
"""In `arg_attrs`: this argument is a seed, which a later run of the pass may share."""


def _owner(block: Block) -> Operation:
    owner = block.parent_op()
    assert owner is not None
    return owner


def _scope(block: Block) -> Operation:
    """The nearest op around a block that takes nothing from outside: a function, as a rule."""
    owner = _owner(block)
    while owner.parent and not owner.has_trait(IsolatedFromAbove, value_if_unregistered=False):
        owner = _owner(owner.parent)
    return owner


class Keys:
    """The keys for some values. `seed` is a number, or the name of an argument to add."""

    def __init__(self, module: ModuleOp, values: Iterable[SSAValue], seed: int | str) -> None:
        self._seed = seed
        self._keys: dict[Block, SSAValue] = {}
        self._seeds: dict[Operation, SSAValue] = {}
        self._starts: dict[Block, Emitter] = {}
        self._positions: dict[Operation | SSAValue, int] = {}
        self._calls: dict[Operation, list[func.CallOp]] = defaultdict(list)
        self._symbols: dict[tuple[Block | None, str], Operation] = {}
        self._survey(module)
        scopes = self._with_callers(_scope(block_of(value)) for value in values)
        if isinstance(seed, str):
            for scope in scopes:
                _require_room(scope, seed)
        self._thread([scope for scope in scopes if isinstance(scope, func.FuncOp)])

    def start(self, block: Block) -> Emitter:
        """Inserts before the block's own ops, and after what was inserted there earlier."""
        if block not in self._starts:
            location = without_names(_owner(block).location)
            self._starts[block] = Emitter(InsertPoint.at_start(block), location)
        return self._starts[block]

    def stream(self, place: Operation | SSAValue) -> int:
        """A counter for a value or a call, whichever other values are named.

        It is scattered so as not to meet a trip count, and differs in a second run of the pass.
        """
        return crc32(b"%d of %d" % (self._positions[place], len(self._positions)))

    def of(self, block: Block) -> SSAValue:
        if block not in self._keys:
            self._keys[block] = self._derive(block)
        return self._keys[block]

    def _survey(self, module: ModuleOp) -> None:
        ops = list(module.walk())
        for op in ops:
            if isinstance(name := op.get_attr_or_prop("sym_name"), StringAttr):
                self._symbols[op.parent, name.data] = op
        for op in ops:
            blocks = (block for region in op.regions for block in region.blocks)
            for each in (op, *op.results, *(x for block in blocks for x in block.args)):
                self._positions[each] = len(self._positions)
            if isinstance(op, func.CallOp):
                table: Operation = op
                while table.parent and not isinstance(table, ModuleOp):
                    table = _owner(table.parent)
                key = (table.regions[0].block, op.callee.string_value())
                if key in self._symbols:
                    self._calls[self._symbols[key]].append(op)

    def _with_callers(self, scopes: Iterable[Operation]) -> list[Operation]:
        found, pending = set[Operation](), list(scopes)
        while pending:
            if (scope := pending.pop()) not in found:
                found.add(scope)
                pending += (_scope(call.parent) for call in self._calls[scope] if call.parent)
        return sorted(found, key=self._positions.__getitem__)

    def _thread(self, functions: Sequence[func.FuncOp]) -> None:
        """Add the seed to the signatures that need it, and give each call a seed of its own."""
        calls: list[func.CallOp] = []
        for function in functions:
            callers = self._calls[function]
            if isinstance(self._seed, str):
                if earlier := _earlier_seed(function, self._seed):
                    self._seeds[function] = earlier
                    continue
                self._seeds[function] = _add_seed_argument(function, self._seed)
            elif callers:
                inner = function
                if _is_entry(function):
                    inner = _split(function, self._spare_name(function), self._seed, callers)
                self._seeds[inner] = _add_seed_argument(inner, None)
            calls += callers
        for call in calls:
            assert call.parent is not None
            key = self.of(call.parent)
            emit = Emitter(InsertPoint.before(call), without_names(call.location))
            seed = emit(arith.ExtUIOp(emit.hash(key, self.stream(call)), i64))
            call.operands = (*call.operands, seed)

    def _spare_name(self, function: func.FuncOp) -> str:
        name = f"{function.sym_name.data}_jittered"
        while (function.parent, name) in self._symbols:
            name += "_"
        return name

    def _derive(self, block: Block) -> SSAValue:
        owner, emit = _owner(block), self.start(block)
        if block.prev_block is not None:
            assert block.parent is not None
            return self.of(block.parent.blocks[0])
        if owner is _scope(block):
            seed = self._seeds.get(owner) or emit.value(int(self._seed), i64)
            high = emit.apply(arith.ShRUIOp, seed, 32)
            return emit.hash(emit.hash(emit.value(1, i32), seed), high)
        assert owner.parent is not None
        key = self.of(owner.parent)
        if isinstance(owner, scf.WhileOp):
            for body, trip in _count_trips(owner):
                self._keys[body] = self.start(body).hash(key, trip)
            return self._keys[block]
        if isinstance(owner, linalg.ReduceOp):
            outer, generic = self.start(owner.parent), _as_generic(owner)
            if outer.point.insert_before is owner:
                outer.point = InsertPoint.before(generic)
            owner = generic
        for counter in _counters(emit, owner, block):
            key = emit.hash(key, counter)
        return key


def _counters(emit: Emitter, owner: Operation, block: Block) -> Sequence[SSAValue]:
    """The integers that tell one run of a block from the next."""
    if isinstance(owner, scf.ForOp):
        return block.args[:1]
    if isinstance(owner, linalg.GenericOp):
        return [emit(linalg.IndexOp(loop)) for loop in range(len(owner.iterator_types))]
    return [argument for argument in block.args if isinstance(argument.type, IndexType)]


def _as_generic(op: linalg.ReduceOp) -> linalg.GenericOp:
    """xDSL allows `linalg.index` in a generic only. The results stay the same objects."""
    generic = generic_like(op, op.detach_region(0))
    generic.attributes = op.attributes
    Emitter(InsertPoint.after(op), op.location).insert(generic)
    generic.results, op.results = op.results, SSAValues()
    for result in generic.results:
        result.op = generic
    Rewriter.erase_op(op)
    return generic


def _count_trips(loop: scf.WhileOp) -> list[tuple[Block, SSAValue]]:
    """Carry a count through the loop. Returns each of its two blocks with the count there."""
    location = without_names(loop.location)
    loop.operands = (*loop.operands, Emitter(InsertPoint.before(loop), location).value(0, i32))
    loop.results = SSAValues((*loop.results, OpResult(i32, loop, len(loop.results))))
    counts: list[tuple[Block, SSAValue]] = []
    for block in (loop.before_region.block, loop.after_region.block):
        count, end = block.insert_arg(i32, len(block.args)), block.last_op
        assert end is not None
        emit = Emitter(InsertPoint.before(end), location)
        end.operands = (*end.operands, emit.apply(arith.AddiOp, count, 1))
        counts.append((block, count))
    return counts


def _is_entry(function: func.FuncOp) -> bool:
    return function.sym_visibility != StringAttr("private") or function.sym_name.data == "main"


def _earlier_seed(function: func.FuncOp, name: str) -> SSAValue | None:
    marks = _seed_marks(name).items()
    return next((x for x in function.args if marks <= argument_attributes(x).items()), None)


def _seed_marks(name: str) -> dict[str, Attribute]:
    return {NAME: StringAttr(name), SEED: UnitAttr()}


def _require_room(scope: Operation, name: str) -> None:
    if not isinstance(scope, func.FuncOp):
        raise OperationError(scope, "seed-argument needs the named values to be in a function")
    taken = [argument_attributes(x).get(NAME, StringAttr(x.name_hint or "")) for x in scope.args]
    if StringAttr(name) in taken and not _earlier_seed(scope, name):
        cause = f"@{scope.sym_name.data} has an argument {name!r}; choose another seed-argument"
        raise OperationError(scope, cause)


def _add_seed_argument(function: func.FuncOp, name: str | None) -> SSAValue:
    entry = function.body.blocks[0]
    seed = entry.insert_arg(i64, len(entry.args))
    seed.name_hint = "seed"
    function.function_type = FunctionType.from_lists(
        entry.arg_types, function.function_type.outputs.data
    )
    if name or function.arg_attrs:
        mark_argument(seed, _seed_marks(name) if name else {})
    return seed


def _split(
    function: func.FuncOp, name: str, seed: int, calls: Iterable[func.CallOp]
) -> func.FuncOp:
    """Move the body to a private function, so that the public one can keep its signature."""
    inner = func.FuncOp(name, function.function_type, Region(), "private")
    inner.arg_attrs = function.arg_attrs
    function.body.move_blocks(inner.body)
    Emitter(InsertPoint.after(function), function.location).insert(inner)
    for call in calls:
        call.callee = SymbolRefAttr(name)

    function.body.add_block(entry := Block(arg_types=function.function_type.inputs.data))
    for new, old in zip(entry.args, inner.args):
        new.name_hint = old.name_hint
    emit = Emitter(InsertPoint.at_end(entry), without_names(function.location))
    operands = [*entry.args, emit.value(seed, i64)]
    call = emit.insert(func.CallOp(name, operands, function.function_type.outputs.data))
    emit.insert(func.ReturnOp(*call.results))
    return inner

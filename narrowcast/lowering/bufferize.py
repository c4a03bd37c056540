"""The `bufferize` pass."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, memref, scf, tensor
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FunctionType,
    MemRefType,
    ModuleOp,
    TensorType,
    UnrealizedConversionCastOp,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.upstream import axis_groups, stated_shape
from narrowcast.lowering.builder import Builder
from narrowcast.lowering.indices import constant_of, emit_all, volume
from narrowcast.lowering.liveness import Timeline
from narrowcast.lowering.nests import erase, functions, read, replace
from narrowcast.lowering.shapes import Checks, Shapes, Window, is_tensor
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.views import View


@dataclass(frozen=True)
class BufferizePass(ModulePass):
    """Give every tensor a place in a flat buffer.

    Slices and reshapes cost nothing. A tensor is updated in place when nothing needs its old
    contents, and a nest writes straight into the slice, loop state or result that it is bound for.
    Arguments become memrefs, which are never written, and results come from `machine.result`.
    """

    name = "bufferize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _Bufferizer(function).run()
            simplify(function)


class _Bufferizer:
    """Adds the ops on buffers beside those on tensors, and removes the latter at the end."""

    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.shapes = Shapes()
        self.timeline = Timeline(function)
        self.views: dict[SSAValue, View] = {}
        self.carried: dict[Operation, list[View | None]] = {}
        self.placeholders: dict[SSAValue, Operation] = {}
        self.claimed: set[SSAValue] = set()
        self.filled: set[Operation] = set()
        self.yields: dict[SSAValue, list[list[SSAValue]]] = {}
        self.results: list[tuple[int, View]] = []

    def run(self) -> None:
        for argument in filter(is_tensor, self.function.args):
            self._assign_opaque(argument, InsertPoint.at_start(self.function.body.block), False)
        self._visit(self.function.body.block)
        self._finish_results()
        self._strip(self.function)
        self._retype_arguments()

    def _assign(self, value: SSAValue, view: View) -> None:
        self.views[value] = View(view.buffer, view.offset, view.strides, self.shapes.of(value))
        view.buffer.tenants[value] = self.timeline.last_use(value)

    def _assign_opaque(self, value: SSAValue, point: InsertPoint, writable: bool) -> None:
        """Stand in for a buffer that arrives only when the tensor's own op is rebuilt."""
        type = machine.buffer_type(get_element_type_or_self(value.type))
        op = Builder(point).insert(UnrealizedConversionCastOp.get([], [type]))
        self.placeholders[value] = op
        self._assign(value, View.whole(op.results[0], self.shapes.of(value), writable=writable))

    def _needed_after(self, view: View, op: Operation) -> list[SSAValue]:
        """The tensors in the view's buffer that `op`, or something after it, needs."""
        now, buffer = self.timeline.start[op], view.buffer
        buffer.tenants = {value: until for value, until in buffer.tenants.items() if until >= now}
        return list(buffer.tenants)

    def _is_free(self, view: View, op: Operation, *harmless: tuple[Operation, int]) -> bool:
        """Whether `op` may overwrite the view, given some uses that do not mind."""
        now = self.timeline.start[op]
        return view.buffer.writable and all(
            time < now
            or (
                (use.operation, use.index) in harmless
                and time == self.timeline.start[use.operation]
            )
            for tenant in self._needed_after(view, op)
            for time, use in self.timeline.uses(tenant)
        )

    def _take(self, op: Operation, operand: int) -> View:
        """A view with an operand's contents that `op` may overwrite."""
        value, builder = op.operands[operand], Builder.before(op)
        view = self.views[value]
        if self._is_free(view, op, (op, operand)):
            return view
        if isinstance(value.owner, tensor.EmptyOp):
            return View.allocate(builder, view.buffer.element, view.sizes)
        return view.copy(builder)

    def _visit(self, block: Block) -> None:
        for op in [op for op in block.ops if op in self.timeline.start]:
            builder = Builder.before(op)
            match op:
                case arith.ConstantOp(value=DenseIntOrFPElementsAttr() as contents):
                    data = builder.emit(machine.DataOp(contents)).value
                    view = View.whole(data, self.shapes.of(op.result), writable=False)
                    self._assign(op.result, view)
                case tensor.EmptyOp():
                    self._assign(op.tensor, self._fresh(op.tensor, builder))
                case tensor.CastOp():
                    self._assign(op.dest, self.views[op.source])
                case tensor.ExtractSliceOp():
                    self._assign(op.result, self.views[op.source].sliced(Window.of(op)))
                case tensor.ExpandShapeOp():
                    sizes = self.shapes.of(op.result)
                    self._assign(op.result, self.views[op.src].expanded(axis_groups(op), sizes))
                case tensor.CollapseShapeOp():
                    source, groups = self.views[op.src], axis_groups(op)
                    view = source.collapsed(groups) or source.copy(builder).collapsed(groups)
                    assert view is not None
                    self._assign(op.result, view)
                case tensor.InsertOp():
                    self._assign(op.result, view := self._take(op, 1))
                    view.write(builder, op.scalar, op.indices)
                case tensor.InsertSliceOp():
                    self._insert_slice(op, builder)
                case machine.NestOp():
                    self._nest(op, builder)
                case scf.ForOp():
                    self._loop(op)
                case scf.IfOp():
                    self._branches(op)
                case func.ReturnOp():
                    self._return(op, builder)
                case _:
                    self._address_reads(op)

    def _fresh(self, value: SSAValue, builder: Builder) -> View:
        return View.allocate(builder, get_element_type_or_self(value.type), self.shapes.of(value))

    def _address_reads(self, outer: Operation) -> None:
        """Make each read take a buffer and an offset. Its result stays, as sizes may refer to it."""
        for op in list(outer.walk()):
            if isinstance(op, machine.ReadOp | machine.ContractOp):
                source, indices = op.access
                view = self.views[source]
                offset = view.address(indices).emit(Builder.before(op))
                op.redirect(view.buffer.memory, offset.value)

    def _slice_of(self, whole: View, op: tensor.InsertSliceOp, builder: Builder) -> View:
        checks, window = Checks(builder, op), Window.of(op)
        checks.window(window, whole.sizes)
        checks.same(
            self.shapes.of(op.source), window.kept_sizes, "the source does not fill the slice"
        )
        return whole.sliced(window)

    def _insert_slice(self, op: tensor.InsertSliceOp, builder: Builder) -> None:
        if op in self.filled:
            self._assign(op.result, self.views[op.dest])
            return
        whole = self._take(op, 1)
        self._slice_of(whole, op, builder).fill_from(builder, self.views[op.source])
        self._assign(op.result, whole)

    def _nest(self, op: machine.NestOp, builder: Builder) -> None:
        for result in op.outputs:
            self._assign(result, self._destination(op, result) or self._fresh(result, builder))
        self._address_reads(op)
        for result, element in zip(op.outputs, op.yielded):
            self.views[result].write(Builder.before(op.terminator), element, op.point)

    def _destination(self, op: machine.NestOp, result: SSAValue) -> View | None:
        """The place that the result would later be copied to, if it can be written there now."""
        uses = [use for _, use in self.timeline.uses(result)]
        for use in uses:
            user = use.operation
            if user.parent is not op.parent:
                continue
            if isinstance(user, scf.YieldOp) and (loop := user.parent_op()) in self.carried:
                view = self.carried[loop][use.index]
                if view and self._is_free(view, op, *self._rereads(op, view)):
                    self._check_carried(loop, result, view, Builder.before(op))
                    return view
            if isinstance(user, tensor.InsertSliceOp) and len(uses) == 1 and use.index == 0:
                whole, window = self.views.get(user.dest), Window.of(user)
                indices = (*window.offsets, *window.sizes, *window.strides)
                if (
                    whole is not None
                    and all(self.timeline.is_ready(v, op) for i in indices for v in i.variables)
                    and self._is_free(
                        whole, op, (user, 1), *self._rereads(op, whole.sliced(window))
                    )
                ):
                    self.filled.add(user)
                    return self._slice_of(whole, user, Builder.before(op))
        return None

    def _rereads(self, op: machine.NestOp, view: View) -> list[tuple[Operation, int]]:
        """The reads of the very element that the nest would write to the view at that point."""
        written = view.address([0 if n == 1 else i for i, n in zip(op.point, view.sizes)])
        return [
            (inner, 0)
            for inner in op.block.ops
            if isinstance(inner, machine.ReadOp)
            and self.views[inner.source].address(inner.indices) == written
        ]

    def _check_carried(
        self, loop: Operation, value: SSAValue, view: View, builder: Builder
    ) -> None:
        cause = "a tensor that the loop carries changes its shape, which cannot be compiled"
        Checks(builder, loop).same(self.shapes.of(value), view.sizes, cause)

    def _loop(self, op: scf.ForOp) -> None:
        block, first = op.body.block, len(op.operands) - len(op.iter_args)
        carried = self.carried[op] = [
            self._take(op, first + position) if is_tensor(value) else None
            for position, value in enumerate(op.iter_args)
        ]
        for argument, view in zip(block.args[1:], carried):
            if view:
                self._assign(argument, view)
        self._visit(block)
        assert (end := block.last_op) is not None
        builder, moves = Builder.before(end), list[tuple[View, View]]()
        for value, view in zip(end.operands, carried):
            if view:
                self._check_carried(op, value, view, builder)
                source = self.views[value]
                # One state may move into the place of another, so none is overwritten too soon.
                if source != view and any(
                    other and other.buffer is source.buffer for other in carried
                ):
                    source = source.copy(builder)
                moves.append((view, source))
        for view, source in moves:
            view.fill_from(builder, source)
        for result, view in zip(op.results, carried):
            if view:
                self._assign(result, view)

    def _branches(self, op: scf.IfOp) -> None:
        blocks = [block for region in op.regions for block in region.blocks]
        for block in blocks:
            self._visit(block)
        for result in filter(is_tensor, op.results):
            ends = [end for block in blocks if (end := block.last_op)]
            first, second = (self.views[end.operands[result.index]] for end in ends)
            if first == second and first.sizes == second.sizes:
                self._assign(result, first)
                self.yields[result] = [emit_all(Builder.before(e), first.sizes) for e in ends]
                continue
            self.yields[result] = []
            for end, view in zip(ends, (first, second)):
                builder = Builder.before(end)
                memory = (view if self._claim(view, end) else view.copy(builder)).buffer.memory
                self.yields[result].append([*emit_all(builder, view.sizes), memory])
            self._assign_opaque(result, InsertPoint.after(op), True)

    def _claim(self, view: View, end: Operation) -> bool:
        """Take over the view's buffer, if the view is all of one that was allocated in this block."""
        memory = view.buffer.memory
        if (
            memory in self.claimed
            or not isinstance(alloc := memory.owner, machine.AllocOp)
            or alloc.parent is not end.parent
            or (view.offset, view.is_dense, volume(view.sizes)) != (0, True, volume(alloc.sizes))
        ):
            return False
        self.claimed.add(memory)
        return True

    def _return(self, op: func.ReturnOp, builder: Builder) -> None:
        for position, value in enumerate(op.operands):
            if is_tensor(value):
                view = self.views[value]
            else:
                view = View.allocate(builder, value.type, ())
                view.write(builder, value, ())
            alloc = view.buffer.memory.owner
            if not (self._claim(view, op) and _sizes_precede(view, alloc)):
                view = view.copy(builder)
            self.results.append((position, view))

    def _finish_results(self) -> None:
        for position, view in self.results:
            assert isinstance(alloc := view.buffer.memory.owner, Operation)
            builder = Builder.before(alloc)
            sizes = emit_all(builder, view.sizes)
            result = machine.ResultOp(sizes, view.buffer.element, position=position)
            replace(alloc, builder.insert(result).results)

    def _strip(self, parent: Operation) -> None:
        """Remove the tensors, last ones first."""
        for block in (block for region in parent.regions for block in region.blocks):
            for op in list(reversed(block.ops)):
                if isinstance(op, machine.NestOp):
                    if op.results:
                        op.terminator.operands = ()
                        Builder.before(op).insert(machine.NestOp(op.sizes, (), op.detach_region(0)))
                        erase(op)
                elif isinstance(op, scf.ForOp | scf.IfOp):
                    self._strip_control_flow(op)
                elif isinstance(op, func.ReturnOp):
                    op.operands = ()
                elif any(map(is_tensor, op.results)):
                    erase(op)

    def _strip_control_flow(self, op: scf.ForOp | scf.IfOp) -> None:
        scalars = [result for result in op.results if not is_tensor(result)]
        opaque = [result for result in op.results if result in self.yields]
        ends = [end for region in op.regions for block in region.blocks if (end := block.last_op)]
        for branch, end in enumerate(ends):
            extra = [value for result in opaque for value in self.yields[result][branch]]
            end.operands = [*(end.operands[result.index] for result in scalars), *extra]
        self._strip(op)
        regions = [op.detach_region(0) for _ in op.regions]
        if isinstance(op, scf.ForOp):
            for argument in filter(is_tensor, regions[0].block.args):
                regions[0].block.erase_arg(argument)
            initial = [op.iter_args[result.index] for result in scalars]
            new = scf.ForOp(op.lb, op.ub, op.step, initial, *regions)
        else:
            new = scf.IfOp(op.cond, ends[0].operand_types, *regions)
        values = iter(Builder.before(op).insert(new).results)
        for result in scalars:
            result.replace_all_uses_with(next(values))
        for result in opaque:
            sizes = [next(values) for _ in stated_shape(result)]
            self._resolve(result, sizes, next(values) if result in self.placeholders else None)
        erase(op)

    def _resolve(self, value: SSAValue, sizes: Sequence[SSAValue], memory: SSAValue | None) -> None:
        """Say what the sizes and the buffer of an opaque tensor really are."""
        if memory is not None:
            replace(self.placeholders[value], [memory])
        for dim in [use.operation for use in value.uses]:
            assert isinstance(dim, tensor.DimOp)
            replace(dim, [sizes[constant_of(dim.index) or 0]])

    def _retype_arguments(self) -> None:
        block = self.function.body.block
        builder = Builder(InsertPoint.at_start(block), self.function.location)
        for old in block.args:
            new = block.insert_arg(_memref_like(old.type), old.index)
            new.name_hint = old.name_hint
            if is_tensor(old):
                axes = builder.values(range(len(stated_shape(old))))
                self._resolve(old, [builder.emit(memref.DimOp(new, a)).value for a in axes], new)
            else:
                old.replace_all_uses_with(read(builder, new, [0]).value)
            block.erase_arg(old)
        self.function.function_type = FunctionType.from_lists(block.arg_types, [])
        self.function.res_attrs = None


def _sizes_precede(view: View, op: Operation | Block) -> bool:
    """Whether the view's sizes are known where `op`, at the top level of the function, stands."""
    assert isinstance(op, Operation)
    owners = [variable.owner for size in view.sizes for variable in size.variables]
    return all(isinstance(owner, Block) or owner.is_before_in_block(op) for owner in owners)


def _memref_like(type: Attribute) -> Attribute:
    shape = type.get_shape() if isa(type, TensorType) else ()
    return MemRefType(get_element_type_or_self(type), shape)

"""The `bufferize` pass."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func, scf, tensor
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    ModuleOp,
)
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import Builder
from narrowcast.dialects.upstream import axis_groups
from narrowcast.lowering.indices import emit_all, volume
from narrowcast.lowering.liveness import Timeline
from narrowcast.lowering.nests import end_of, functions, maker_of, replace
from narrowcast.lowering.shapes import Checks, Shapes, Window, is_tensor, keeps_shape
from narrowcast.lowering.simplify import simplify
from narrowcast.lowering.strip_tensors import Crossings
from narrowcast.lowering.support import require_nests
from narrowcast.lowering.views import Buffer, View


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
            require_nests(function)
            _Bufferizer(function).run()
            simplify(function)


class _Bufferizer:
    """Adds the ops on buffers beside those on tensors, and removes the latter at the end."""

    def __init__(self, function: func.FuncOp) -> None:
        self.function = function
        self.shapes = Shapes()
        self.timeline = Timeline(function)
        self.views: dict[SSAValue, View] = {}
        self.carried: dict[Operation, dict[int, View]] = {}
        self.crossings = Crossings()
        self.claimed: set[SSAValue] = set()
        self.states: dict[Block, dict[Buffer, int]] = {}
        """For a loop's block, the position in its state of each buffer that it is passed."""
        self.filled: set[Operation] = set()
        self.joint: dict[SSAValue, View] = {}
        """The one place for the nests that the ways of a branch yield."""
        self.results: list[tuple[int, View]] = []

    def run(self) -> None:
        for argument in filter(is_tensor, self.function.args):
            self._receive(argument, writable=False)
        self._visit(self.function.body.block)
        self._finish_results()
        self.crossings.strip(self.function)

    def _assign(self, value: SSAValue, view: View) -> None:
        self.views[value] = View(view.buffer, view.offset, view.strides, self.shapes.of(value))
        view.buffer.tenants[value] = self.timeline.last_use(value)

    def _receive(self, value: SSAValue, *, writable: bool) -> None:
        sizes = self.shapes.of(value)
        self._assign(value, View.whole(self.crossings.receive(value), sizes, writable=writable))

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
                case tensor.EmptyOp() if op.tensor not in self.views:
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
                case machine.HostOp():
                    self._host(op, builder)
                case scf.ForOp():
                    self._for(op)
                case scf.WhileOp():
                    self._while(op)
                case scf.IfOp():
                    self._if(op)
                case func.ReturnOp():
                    self._return(op, builder)
                case _:
                    self._address_reads(op)

    def _fresh(self, value: SSAValue, builder: Builder) -> View:
        return View.allocate(builder, get_element_type_or_self(value.type), self.shapes.of(value))

    def _address_reads(self, outer: Operation) -> None:
        """Give each read a buffer and an offset. Its result stays, as sizes may refer to it."""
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
            view = self.joint.get(result) or self._destination(op, result)
            self._assign(result, view or self._fresh(result, builder))
        self._address_reads(op)
        for result, element in zip(op.outputs, op.yielded):
            self.views[result].write(Builder.before(op.terminator), element, op.point)

    def _host(self, op: machine.HostOp, builder: Builder) -> None:
        views = [self.views[value] for value in op.inputs]
        views = [view if view.is_packed else view.copy(builder) for view in views]
        for result in op.outputs:
            self._assign(result, self._fresh(result, builder))
            views.append(self.views[result])
        sizes = emit_all(builder, (size for view in views for size in view.sizes))
        builder.insert(machine.HostOp(op.callee.data, [x.buffer.memory for x in views], sizes))

    def _destination(self, op: machine.NestOp, result: SSAValue) -> View | None:
        """The place that the result would later be copied to, if it can be written there now."""
        uses = [use for _, use in self.timeline.uses(result)]
        for use in uses:
            user = use.operation
            if user.parent is not op.parent:
                continue
            if isinstance(user, scf.YieldOp) and isinstance(loop := user.parent_op(), scf.ForOp):
                view = self.carried[loop].get(use.index)
                if view and self._is_free(view, op, *self._rereads(op, view)):
                    return view
            if isinstance(user, tensor.InsertSliceOp) and len(uses) == 1 and use.index == 0:
                self._allocate_early(user.dest, op)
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

    def _allocate_early(self, value: SSAValue, op: Operation) -> None:
        """Give an empty tensor that comes after `op` its place already, if its sizes are known."""
        if value in self.views or not isinstance(empty := value.owner, tensor.EmptyOp):
            return
        sizes = self.shapes.of(value)
        if all(self.timeline.is_ready(x, op) for size in sizes for x in size.variables):
            builder = Builder.before(op)
            Checks(builder, empty).not_negative(sizes)
            self._assign(value, self._fresh(value, builder))

    def _rereads(self, op: machine.NestOp, view: View) -> list[tuple[Operation, int]]:
        """The reads of the very element that the nest would write to the view at that point."""
        written = view.address([0 if n == 1 else i for i, n in zip(op.point, view.sizes)])
        return [
            (inner, 0)
            for inner in op.block.ops
            if isinstance(inner, machine.ReadOp)
            and self.views[inner.source].address(inner.indices) == written
        ]

    def _for(self, op: scf.ForOp) -> None:
        """A tensor that keeps its shape keeps its place; any other is passed from trip to trip."""
        block, first = op.body.block, len(op.operands) - len(op.iter_args)
        fixed = self.carried[op] = {
            position: self._take(op, first + position)
            for position, value in enumerate(op.iter_args)
            if is_tensor(value) and keeps_shape(op, position)
        }
        self._enter(op, first, fixed)
        self._trip(block, block.args[1:], 0, fixed)
        self._bind(op.results, fixed)

    def _while(self, op: scf.WhileOp) -> None:
        self._enter(op, 0, {})
        self._trip(op.before_region.block, op.before_region.block.args, 1, {})
        self._trip(op.after_region.block, op.after_region.block.args, 0, {})
        self._bind(op.results, {})

    def _enter(self, loop: Operation, first: int, fixed: Mapping[int, View]) -> None:
        for operand, value in enumerate(loop.operands):
            if is_tensor(value) and operand - first not in fixed:
                self._pass_own(loop, operand, self._take(loop, operand))

    def _bind(self, values: Sequence[SSAValue], fixed: Mapping[int, View]) -> None:
        for position, value in enumerate(values):
            if position in fixed:
                self._assign(value, fixed[position])
            elif is_tensor(value):
                self._receive(value, writable=True)

    def _trip(
        self, block: Block, state: Sequence[SSAValue], first: int, fixed: Mapping[int, View]
    ) -> None:
        """A loop's block, whose terminator gives the next state from operand `first` on."""
        self._bind(state, fixed)
        held = {self.views[x].buffer: position for position, x in enumerate(state) if is_tensor(x)}
        passed = self.states[block] = {x: at for x, at in held.items() if at not in fixed}
        self._visit(block)
        end = end_of(block)
        builder, moves = Builder.before(end), dict[int, View]()
        owners = held | passed
        for position, value in enumerate(end.operands[first:]):
            if not is_tensor(value) or (view := self.views[value]) == fixed.get(position):
                continue
            if position not in fixed and owners.get(view.buffer) == position and view.is_packed:
                self._pass(end, first + position, view)
            else:
                # One state may move into the place of another, so none is overwritten too soon.
                moves[position] = view.copy(builder) if view.buffer in owners else view
        for position, view in moves.items():
            if position in fixed:
                fixed[position].fill_from(builder, view)
            else:
                self._pass(end, first + position, view.copy(builder))

    def _if(self, op: scf.IfOp) -> None:
        for result in filter(is_tensor, op.results):
            if (made := self.shapes.nests_behind(result)) and made[0] not in self.joint:
                self.joint |= dict.fromkeys(made, self._fresh(result, Builder.before(op)))
        ends = [end for region in op.regions for block in region.blocks if (end := block.last_op)]
        for end in ends:
            assert end.parent is not None
            self._visit(end.parent)
        renewed: list[tuple[Operation, int, View]] = []
        for result in filter(is_tensor, op.results):
            views = [self.views[end.operands[result.index]] for end in ends]
            if views[0] == views[1]:
                self._assign(result, views[0])
                self.crossings.received[result] = None
                for end, view in zip(ends, views):
                    sizes = emit_all(Builder.before(end), view.sizes)
                    self.crossings.passed[end, result.index] = sizes
                continue
            self._receive(result, writable=True)
            state = next((x for x in views if self._is_spent_state(x, op, result.index)), None)
            for end, view in zip(ends, views):
                if state is None:
                    self._pass_own(end, result.index, view)
                elif view == state:
                    self._pass(end, result.index, view)
                else:
                    renewed.append((end, result.index, view.copy(Builder.before(end))))
            if state is not None and op.parent is not None:
                passed = self.states[op.parent]
                passed[self.views[result].buffer] = passed[state.buffer]
        # The state may lie where these copies went in an earlier trip, so they follow all reads.
        for end, index, view in renewed:
            self._pass(end, index, view.copy(Builder.before(end)))

    def _is_spent_state(self, view: View, op: scf.IfOp, index: int) -> bool:
        """Whether it is a loop's state that lives on only as this result, and so needs no copy."""
        others = (
            self.views[value].buffer
            for region in op.regions
            for position, value in enumerate(end_of(region.block).operands)
            if position != index and is_tensor(value)
        )
        return (
            op.parent is not None
            and view.buffer in self.states.get(op.parent, ())
            and view.buffer not in others
            and view.is_packed
            and max(view.buffer.tenants.values()) <= self.timeline.end[op]
        )

    def _pass(self, op: Operation, operand: int, view: View) -> None:
        sizes = emit_all(Builder.before(op), view.sizes)
        self.crossings.passed[op, operand] = [*sizes, view.buffer.memory]

    def _pass_own(self, op: Operation, operand: int, view: View) -> None:
        """Pass a buffer that nothing else will touch."""
        self._pass(op, operand, view if self._claim(view, op) else view.copy(Builder.before(op)))

    def _claim(self, view: View, end: Operation) -> bool:
        """Take over the view's buffer, if it is all of one that was allocated in this block."""
        memory = view.buffer.memory
        if (
            memory in self.claimed
            or not isinstance(alloc := memory.owner, machine.AllocOp)
            or alloc.parent is not end.parent
            or not view.is_packed
            or volume(view.sizes) != volume(alloc.sizes)
        ):
            return False
        self.claimed.add(memory)
        return True

    def _return(self, op: func.ReturnOp, builder: Builder) -> None:
        order = {inner: number for number, inner in enumerate(self.function.body.block.ops)}
        for position, value in enumerate(op.operands):
            if is_tensor(value):
                view = self.views[value]
            else:
                view = View.allocate(builder, value.type, ())
                view.write(builder, value, ())
            if not (self._claim(view, op) and _sizes_precede(view, order)):
                view = view.copy(builder)
            self.results.append((position, view))

    def _finish_results(self) -> None:
        for position, view in self.results:
            alloc = maker_of(view.buffer.memory)
            builder = Builder.before(alloc)
            sizes = emit_all(builder, view.sizes)
            result = machine.ResultOp(sizes, view.buffer.element, position=position)
            replace(alloc, builder.insert(result).results)


def _sizes_precede(view: View, order: Mapping[Operation, int]) -> bool:
    """Whether the view's sizes are known where it is allocated, among the ops in `order`."""
    end = len(order)
    place = order.get(maker_of(view.buffer.memory), end)
    owners = [variable.owner for size in view.sizes for variable in size.variables]
    return all(isinstance(owner, Block) or order.get(owner, end) < place for owner in owners)

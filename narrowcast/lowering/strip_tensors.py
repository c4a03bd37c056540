"""The last step of `bufferize`: remove the tensors, now that ops on buffers stand beside them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from xdsl.dialects import func, memref, tensor
from xdsl.dialects.builtin import FunctionType, MemRefType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.traits import IsTerminator
from xdsl.utils.type import get_element_type_or_self

from narrowcast.dialects import machine
from narrowcast.dialects.builder import INDEX, Builder, after_definition
from narrowcast.dialects.shapes import shape_of
from narrowcast.lowering.indices import constant_of
from narrowcast.lowering.nests import erase, read, replace
from narrowcast.lowering.shapes import is_tensor


@dataclass
class Crossings:
    """The tensors that cross the edge of a region as run-time values: sizes, then a buffer.

    Any other tensor's place is known without that.
    """

    passed: dict[tuple[Operation, int], Sequence[SSAValue]] = field(default_factory=lambda: {})
    """What takes the place of an operand."""
    received: dict[SSAValue, Operation | None] = field(default_factory=lambda: {})
    """For an argument or a result, the stand-in for its buffer; None if only sizes arrive."""

    def receive(self, value: SSAValue) -> SSAValue:
        type = machine.buffer_type(get_element_type_or_self(value.type))
        stand_in = UnrealizedConversionCastOp.get([], [type])
        self.received[value] = Builder(after_definition(value)).insert(stand_in)
        return stand_in.results[0]

    def strip(self, function: func.FuncOp) -> None:
        self._strip_inside(function)
        block = function.body.block
        for old in reversed(block.args):
            builder = Builder(InsertPoint.at_start(block), function.location)
            shape = shape_of(old) if is_tensor(old) else ()
            new = block.insert_arg(MemRefType(get_element_type_or_self(old.type), shape), old.index)
            new.name_hint = old.name_hint
            if is_tensor(old):
                sizes = [memref.DimOp(new, axis) for axis in builder.values(range(len(shape)))]
                self._resolve(old, [*(builder.emit(size).value for size in sizes), new])
            else:
                old.replace_all_uses_with(read(builder, new, [0]).value)
            block.erase_arg(old)
        function.function_type = FunctionType.from_lists(block.arg_types, [])
        function.res_attrs = None

    def _strip_inside(self, parent: Operation) -> None:
        """Last ops first, so that each tensor has lost its users when its turn comes."""
        for block in (block for region in parent.regions for block in region.blocks):
            for op in list(reversed(block.ops)):
                if isinstance(op, func.ReturnOp):
                    op.operands = ()
                elif op.has_trait(IsTerminator):
                    op.operands = self._operands(op)
                elif isinstance(op, machine.NestOp) and op.results:
                    op.terminator.operands = ()
                    Builder.before(op).insert(machine.NestOp(op.sizes, (), op.detach_region(0)))
                    erase(op)
                elif op.dialect_name() == "scf":
                    self._strip_control_flow(op)
                elif any(map(is_tensor, op.results)) or (
                    isinstance(op, machine.HostOp) and any(map(is_tensor, op.inputs))
                ):
                    erase(op)

    def _operands(self, op: Operation) -> list[SSAValue]:
        return [
            value
            for position, old in enumerate(op.operands)
            for value in (self.passed.get((op, position), ()) if is_tensor(old) else [old])
        ]

    def _types(self, value: SSAValue) -> list[Attribute]:
        if value not in self.received:
            return [] if is_tensor(value) else [value.type]
        stand_in = self.received[value]
        return [*[INDEX] * len(shape_of(value)), *(stand_in.result_types if stand_in else ())]

    def _strip_control_flow(self, op: Operation) -> None:
        self._strip_inside(op)
        for block in (block for region in op.regions for block in region.blocks):
            self._strip_arguments(block)
        new = op.create(
            operands=self._operands(op),
            result_types=[type for result in op.results for type in self._types(result)],
            regions=[op.detach_region(0) for _ in op.regions],
        )
        self._replace(op.results, Builder.before(op).insert(new).results)
        erase(op)

    def _strip_arguments(self, block: Block) -> None:
        old = block.args
        types = [type for argument in old for type in self._types(argument)]
        self._replace(old, [block.insert_arg(type, len(block.args)) for type in types])
        for argument in old:
            block.erase_arg(argument)

    def _replace(self, old: Sequence[SSAValue], new: Iterable[SSAValue]) -> None:
        rest = iter(new)
        for value in old:
            parts = [next(rest) for _ in self._types(value)]
            if value in self.received:
                self._resolve(value, parts)
            elif parts:
                value.replace_all_uses_with(*parts)

    def _resolve(self, value: SSAValue, parts: Sequence[SSAValue]) -> None:
        if stand_in := self.received[value]:
            replace(stand_in, parts[-1:])
        for dim in [use.operation for use in value.uses]:
            assert isinstance(dim, tensor.DimOp)
            replace(dim, [parts[constant_of(dim.index) or 0]])

"""Rules of upstream ops that xDSL's verifiers lack or get wrong.

The back ends trust these, so a missing rule is wrong code. Tables are keyed by name, so that no
dialect is imported for them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    DenseResourceAttr,
    IntegerType,
    ShapedType,
    Signedness,
    SymbolRefAttr,
    TensorType,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.ir.affine import AffineConstantExpr, AffineDimExpr
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.type import get_element_type_or_self


def check_op(op: Operation) -> None:
    """xDSL's verifier for the op, corrected and completed."""
    if replacement := _INSTEAD.get(op.name):
        replacement(op)
    else:
        op.verify_()
    if op.name.startswith(("arith.", "math.")):
        _check_signless(op)
    elif op.name.startswith("linalg.") and op.regions:
        _check_structured(op)
    if addition := _ALSO.get(op.name):
        addition(op)


def check_call(op: Operation, name: SymbolRefAttr, callee: Any) -> None:
    if callee is None or callee.name != "func.func":
        raise VerifyException(f"there is no function {name}")
    _same_types("the operands", op.operand_types, f"{name} takes", callee.function_type.inputs)
    _same_types("the results", op.result_types, f"{name} returns", callee.function_type.outputs)


def _require(condition: object, cause: str) -> None:
    if not condition:
        raise VerifyException(cause)


def _same_types(
    subject: str, found: Iterable[Attribute], source: str, expected: Iterable[Attribute]
) -> None:
    found, expected = tuple(found), tuple(expected)
    if found != expected:
        listed = [", ".join(map(str, types)) for types in (found, expected)]
        raise VerifyException(f"{subject} are ({listed[0]}), but {source} ({listed[1]})")


def _same_element_type(*values: SSAValue) -> None:
    types = {get_element_type_or_self(value.type) for value in values}
    _require(len(types) == 1, "the element types differ")


def _shape(value: SSAValue) -> tuple[int, ...]:
    return value.type.get_shape() if isinstance(value.type, ShapedType) else ()


def _check_declared(op: Operation) -> None:
    """What the op's definition declares, without its hand-written verifier."""
    cast(IRDLOperation, op).get_irdl_definition().verify(op)


def _check_signless(op: Operation) -> None:
    if op.name == "arith.constant" and op.results[0].type.name == "tensor":
        return  # Upstream lets a constant tensor be signed or unsigned.
    for value in (*op.operands, *op.results):
        element = cast(Any, get_element_type_or_self(value.type))
        if element.name == IntegerType.name and element.signedness.data != Signedness.SIGNLESS:
            raise VerifyException(
                f"integers here must be signless: i{element.bitwidth}, not {element}"
            )


def _check_constant(op: Any) -> None:
    is_resource = isinstance(op.value, DenseResourceAttr)  # Only another parser leaves these.
    _require(not is_resource, "a dense_resource has no data; read its file with narrowcast.load")
    # First, because xDSL's message for this would spell out all the elements.
    if isinstance(op.value, DenseIntOrFPElementsAttr):
        dense = op.properties["value"]
        _same_types("the results", op.result_types, "the value is", [dense.type])
        size = math.prod(dense.get_shape()) * dense.get_element_type().compile_time_size
        _require(len(dense.data.data) == size, f"the value does not have {size} bytes")
    op.verify_()


def _check_comparison(op: Any) -> None:
    _require(not isinstance(op.lhs.type, TensorType), "compare tensors inside a linalg.generic")
    op.verify_()
    _same_types("the operands", op.operand_types, "expected", [op.lhs.type] * 2)
    predicates = 16 if op.name == "arith.cmpf" else 10
    _require(0 <= op.predicate.value.data < predicates, "unknown predicate")


def _check_float_resize(op: Any) -> None:
    old, new = (cast(Any, get_element_type_or_self(x.type)) for x in (op.input, op.result))
    if op.name == "arith.extf":
        _require(new.bitwidth > old.bitwidth, "the result must be wider than the operand")
    else:
        _require(new.bitwidth < old.bitwidth, "the result must be narrower than the operand")
    _require(_shape(op.input) == _shape(op.result), "the shapes differ")


def _check_function(op: Any) -> None:
    for name, types in (
        ("arg_attrs", op.function_type.inputs),
        ("res_attrs", op.function_type.outputs),
    ):
        entries = op.properties.get(name, types)
        _require(len(entries) == len(types), f"{name} must have {len(types)} entries")
    visibility = op.sym_visibility.data if op.sym_visibility else "public"
    _require(visibility in ("public", "private", "nested"), "unknown visibility")
    _require(op.body.blocks or visibility != "public", "a function with no body must be private")


def _check_branch(op: Any) -> None:
    passed = [op.arguments] if op.name == "cf.br" else [op.then_arguments, op.else_arguments]
    for values, block in zip(passed, op.successors):
        _same_types("the values passed", values.types, "the block takes", block.arg_types)


def _check_yields(op: Any) -> None:
    for region in op.regions:
        ends = [block.last_op for block in region.blocks]
        for yielded in [end.operand_types for end in ends if not end.successors] if ends else [()]:
            _same_types("the yielded values", yielded, "the results are", op.result_types)


def _check_while(op: Any) -> None:
    before, after = op.before_region.block, op.after_region.block
    _require(before.last_op.name == "scf.condition", "expected scf.condition before `do`")
    passed = before.last_op.operand_types[1:]
    _same_types("the values passed on", passed, "the results are", op.result_types)
    _same_types("the yielded values", after.last_op.operand_types, "expected", op.operand_types)


def _check_structured(op: Any) -> None:
    outputs = op.outputs if hasattr(op, "outputs") else [op.init]
    tensors = [value.type for value in outputs if value.type.name == TensorType.name]
    _same_types("the results", op.result_types, "the outs are", tensors)
    body = op.regions[0].block
    elements = [get_element_type_or_self(value.type) for value in op.operands]
    _same_types("the body's arguments", body.arg_types, "the elements are", elements)
    _require(body.last_op.name == "linalg.yield", "the body must end in linalg.yield")
    expected = elements[len(elements) - len(outputs) :]
    _same_types("the yielded values", body.last_op.operand_types, "the outs hold", expected)
    if hasattr(op, "get_indexing_maps"):
        _check_loop_sizes(op)


def _check_dimensions(op: Any) -> None:
    dimensions, rank = op.dimensions.get_values(), max(len(_shape(x)) for x in op.operands)
    valid = set(dimensions) & set(range(rank))
    _require(len(valid) == len(dimensions), f"the dimensions must differ and be below {rank}")
    op.verify_()


def _check_permutation(op: Any) -> None:
    order = sorted(op.permutation.get_values())
    _require(order == list(range(len(order))), "the permutation must have each axis once")
    op.verify_()


def _check_loop_sizes(op: Any) -> None:
    """xDSL compares no sizes once any size is dynamic."""
    sizes: dict[int, int] = {}
    for operand, indexing in zip(op.operands, op.get_indexing_maps()):
        for index, size in zip(indexing.data.results, _shape(operand)):
            if size == DYNAMIC_INDEX:
                continue
            if isinstance(index, AffineDimExpr):
                known = sizes.setdefault(index.position, size)
                _require(known == size, f"loop {index} has both size {known} and size {size}")
            elif isinstance(index, AffineConstantExpr):
                _require(0 <= index.value < size, f"index {index} is outside a size of {size}")


def _check_index(op: Any) -> None:
    loops = len(op.parent_op().iterator_types)
    _require(0 <= op.dim.value.data < loops, f"the op around it has only {loops} loops")


def _check_dynamic_sizes(op: Any) -> None:
    needed = _shape(op.results[0]).count(DYNAMIC_INDEX)
    found = len(op.operands)
    _require(found == needed, f"the result has {needed} dynamic sizes, but {found} are given")


def _check_indices(op: Any) -> None:
    tensor, element = (
        (op.tensor, op.result) if op.name == "tensor.extract" else (op.dest, op.scalar)
    )
    rank = len(_shape(tensor))
    _require(len(op.indices) == rank, f"expected {rank} indices, not {len(op.indices)}")
    _same_element_type(tensor, element, op.result)


def _check_from_elements(op: Any) -> None:
    shape = _shape(op.result)
    fits = DYNAMIC_INDEX not in shape and math.prod(shape) == len(op.operands)
    _require(fits, "the result must have one element for each operand")


def _check_slice(op: Any) -> None:
    whole, part = (
        (op.source, op.result) if op.name == "tensor.extract_slice" else (op.dest, op.source)
    )
    _same_element_type(whole, part)
    if op.name == "tensor.insert_slice":
        _same_types("the results", op.result_types, "the destination is", [whole.type])
    shape = _shape(whole)
    offsets, sizes, strides = lists = [
        static.get_values() for static in (op.static_offsets, op.static_sizes, op.static_strides)
    ]
    for static, dynamic in zip(lists, (op.offsets, op.sizes, op.strides)):
        fits = len(static) == len(shape) and static.count(DYNAMIC_INDEX) == len(dynamic)
        _require(fits, f"expected {len(shape)} offsets, sizes and strides")
    _require(_drops_only_ones(sizes, _shape(part)), "the slice's type does not match its sizes")
    for axis, (limit, offset, size, stride) in enumerate(zip(shape, offsets, sizes, strides)):
        signed = all(x >= 0 or x == DYNAMIC_INDEX for x in (offset, size))
        _require(signed, f"the offset or size on axis {axis} is negative")
        if DYNAMIC_INDEX not in (limit, offset, size, stride) and size:
            inside = offset < limit and 0 <= offset + (size - 1) * stride < limit
            _require(inside, f"the slice runs outside axis {axis}, of size {limit}")


def _drops_only_ones(sizes: Sequence[int], kept: Sequence[int]) -> bool:
    remaining = list(reversed(kept))
    for size in sizes:
        if remaining and remaining[-1] == size:
            remaining.pop()
        elif size != 1:
            return False
    return not remaining


def _check_regrouping(op: Any) -> None:
    """xDSL checks nothing of collapse_shape, and refuses to expand rank 0."""
    _check_declared(op)
    _same_element_type(op.src, op.result)
    expanded, collapsed = _shape(op.src), _shape(op.result)
    if op.name == "tensor.expand_shape":
        expanded, collapsed = collapsed, expanded
        given = op.static_output_shape.get_values()
        fits = len(given) == len(expanded) and all(
            size in (DYNAMIC_INDEX, said) for size, said in zip(expanded, given)
        )
        fits = fits and given.count(DYNAMIC_INDEX) == len(op.dynamic_output_shape)
        _require(fits, "output_shape does not match the result")
    groups: list[list[int]] = [[axis.value.data for axis in group] for group in op.reassociation]
    if not groups and not collapsed:
        return _require(set(expanded) <= {1}, "only sizes of 1 can stand for rank 0")
    in_order = [axis for group in groups for axis in group] == list(range(len(expanded)))
    _require(
        in_order and all(groups) and len(groups) == len(collapsed),
        f"expected {len(collapsed)} groups that hold the {len(expanded)} axes in order",
    )
    for group, size in zip(groups, collapsed):
        parts = [expanded[axis] for axis in group]
        product = DYNAMIC_INDEX if DYNAMIC_INDEX in parts else math.prod(parts)
        _require(size == product, f"the sizes of axes {group} do not multiply to their group's")


def _check_pad(op: Any) -> None:
    body = op.regions[0].block
    _same_element_type(op.source, op.result, *body.last_op.operands)
    terms = zip(_shape(op.source), op.static_low.get_values(), op.static_high.get_values())
    for axis, (parts, size) in enumerate(zip(terms, _shape(op.result))):
        fits = DYNAMIC_INDEX in (*parts, size) or sum(parts) == size
        _require(fits, f"axis {axis} has size {sum(parts)} once padded, not {size}")


def _check_reshape(op: Any) -> None:
    """xDSL multiplies dynamic sizes as if they were numbers."""
    if DYNAMIC_INDEX not in (*_shape(op.source), *_shape(op.result)):
        return op.verify_()
    _check_declared(op)
    _same_element_type(op.source, op.result)
    _require(_shape(op.shape) == (len(_shape(op.result)),), "expected one size for each axis")


_INSTEAD: dict[str, Callable[[Operation], None]] = {
    "arith.cmpf": _check_comparison,
    "arith.cmpi": _check_comparison,
    "arith.constant": _check_constant,
    "linalg.broadcast": _check_dimensions,
    "linalg.reduce": _check_dimensions,
    "linalg.transpose": _check_permutation,
    "tensor.collapse_shape": _check_regrouping,
    "tensor.expand_shape": _check_regrouping,
    "tensor.reshape": _check_reshape,
}

_ALSO: dict[str, Callable[[Operation], None]] = {
    "arith.extf": _check_float_resize,
    "arith.truncf": _check_float_resize,
    "cf.br": _check_branch,
    "cf.cond_br": _check_branch,
    "func.func": _check_function,
    "linalg.index": _check_index,
    "scf.execute_region": _check_yields,
    "scf.for": _check_yields,
    "scf.if": _check_yields,
    "scf.index_switch": _check_yields,
    "scf.while": _check_while,
    "tensor.empty": _check_dynamic_sizes,
    "tensor.extract": _check_indices,
    "tensor.extract_slice": _check_slice,
    "tensor.from_elements": _check_from_elements,
    "tensor.insert": _check_indices,
    "tensor.insert_slice": _check_slice,
    "tensor.pad": _check_pad,
}

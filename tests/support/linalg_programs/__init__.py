"""Seeded random programs in upstream dialects.

Their numbers are small integers, so that every order of evaluation gives exactly the same result.
"""

from support.linalg_programs.control_flow import ProgramWriter
from support.linalg_programs.writer import names_of, types_of

from narrowcast.dialects.arrays import dtype_of
from narrowcast.frontends.mlir import parse


def random_program(seed, element="f32", length=12):
    """A module, and arguments for it."""
    writer = ProgramWriter(seed, element)
    for _ in range(length):
        writer.step()
    results = [writer.scope[-1], *writer.random.choices(writer.scope, k=3)]
    writer.lines.append(f"return {names_of(results)} : {types_of(results)}")
    parameters = ", ".join(f"{value.name}: {value.type}" for value in writer.parameters)
    body = "\n".join(writer.lines)
    module = parse(f"func.func @main({parameters}) -> ({types_of(results)}) {{\n{body}\n}}")
    dtype = dtype_of(module.body.block.first_op.function_type.outputs.data[0].element_type)
    return module, [writer.numbers(value.shape).astype(dtype) for value in writer.parameters]

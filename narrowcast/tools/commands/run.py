"""`narrowcast run`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING, cast

import narrowcast
from narrowcast.files import check_outputs
from narrowcast.frontends import InspectedFile
from narrowcast.tools.commands import common
from narrowcast.world import join, launcher

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from narrowcast.dialects.arrays import Array
    from narrowcast.world.collectives import World

SUMMARY = "compile a model and call it once"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--inputs", metavar="IN.npz", help="one array for each argument, by name")
    add("-o", "--output", metavar="OUT.npz", required=True, help="for the results")
    common.add_compile_flags(parser, "f32")
    parser.epilog = (
        "Under mpiexec, {rank} in either path stands for each process's rank. "
        "If OUT lacks it, the ranks write OUT.rank0.npz, OUT.rank1.npz and so on."
    )


def main(args: Namespace) -> None:
    from narrowcast import explanation, npz

    output = launcher.own_output(args.output)
    given = args.inputs and launcher.own_input(args.inputs)
    check_outputs([output], [args.model, given, args.calibration])
    world = cast("World | None", None)
    inputs = cast("dict[str, Array] | None", None)

    def check_before_compiling(module: ModuleOp) -> None:
        from narrowcast.services import needs_world

        nonlocal world, inputs
        world = join() if needs_world(module) else None
        inputs = common.read_inputs(common.signature_of(module, args.entry), args.inputs)

    model = InspectedFile(args.model, check_before_compiling)
    program = narrowcast.compile(model, **common.compile_options(args))
    signature = program.signature
    if inputs is None:
        inputs = common.read_inputs(signature, args.inputs)
    if args.explain:
        print(explanation.table(program.layers))
    results = program(*inputs.values())
    if world is not None:  # No rank writes its results if another fails to compute its own.
        world.meet("has finished the program")
    named = {each.name: array for each, array in zip(signature.results, results)}
    npz.write(output, named)

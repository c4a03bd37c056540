"""Times every pass on programs of two sizes, to show any whose time outgrows its input.

Each step is fed by the steps before it, from a program just long enough that about the given
number of ops go into that step. `growth` is the ratio of the times over that of the sizes: 1 is
linear. `walk` only visits each op, so its growth is what the caches add once a program outgrows
them.
"""

import argparse
import cProfile
import gc
import logging
import sys
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from long_programs import SHAPES, mlir_text, onnx_model
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from narrowcast.collector import CollectorPause
from narrowcast.dialects import scalar
from narrowcast.dialects.inference import Known
from narrowcast.frontends import mlir
from narrowcast.frontends.mlir.parser import parse_unverified
from narrowcast.frontends.onnx.graph import import_model
from narrowcast.lowering.cpu.pipeline import CPU, LowerToCpuPass
from narrowcast.lowering.cpu.targets import HOST
from narrowcast.lowering.gpu.pipeline import LowerToGpuPass
from narrowcast.lowering.llvm import llvm_text
from narrowcast.lowering.nests import all_ops
from narrowcast.registry import PASSES
from narrowcast.tools import pipeline

# Steps share a program if that gives each within this factor of the ops that were asked for.
_SLACK = 1.5
# Long enough to have a link of every shape.
_PROBE_LINKS = 60

Meter = Callable[[Callable[[], Any]], tuple[Any, float]]


class Step(NamedTuple):
    name: str
    run: Callable[[Any], Any]
    """From the last step's result to this one's."""
    is_aside: bool = False
    """It takes a copy of the module, and the route goes on with the original."""


class Route(NamedTuple):
    source: Callable[[int], Any]
    """From a number of links."""
    steps: Sequence[Step]


class Sample(NamedTuple):
    ops: int
    cost: float


def _in_place(name: str, change: Callable[[ModuleOp], object]) -> Step:
    def run(module: ModuleOp) -> ModuleOp:
        change(module)
        return module

    return Step(name, run)


def _passes(passes: str | Sequence[ModulePass]) -> Iterator[Step]:
    for each in pipeline.parse(passes) if isinstance(passes, str) else passes:
        yield _in_place(each.name, partial(each.apply, mlir.new_context()))


def _forget_types(module: ModuleOp) -> None:
    for op in module.walk():
        if isinstance(op, scalar.ElementwiseOp) and isinstance(op.parent_op(), FuncOp):
            Rewriter.replace_value_with_new_type(op.results[0], Known().type)


def _emit(module: ModuleOp) -> None:
    module.attributes[CPU] = StringAttr(HOST)
    llvm_text(module)


def routes(shapes: Sequence[str]) -> list[Route]:
    """A step with no name only prepares the next, and one that comes again is timed once."""
    text = partial(mlir_text, shapes)
    parse = Step("parse", lambda text: parse_unverified(mlir.new_context(), text, "<input>"))
    forget = _in_place("", _forget_types)
    (to_linalg,) = _passes("convert-to-linalg")
    front = [
        *(parse, _in_place("verify", mlir.verify), _in_place("print", mlir.to_text)),
        to_linalg._replace(is_aside=True),
        *(forget, *_passes("infer-types"), forget, *_passes("amp-infer-unknown")),
        *_passes("raise-cells,quant-convert,expand-layers,amp-convert,scalar-to-rank1"),
        *_passes('introduce-jitter{names="*0"}'),
    ]
    linalg, walk = [parse, to_linalg], _in_place("walk", all_ops)
    cpu, gpu = LowerToCpuPass(parallel=True), LowerToGpuPass()
    return [
        Route(text, front),
        Route(onnx_model, [Step("import-onnx", lambda model: import_model(model, Path()))]),
        Route(text, [*linalg, *_passes(cpu.steps()), walk, _in_place("emit-llvm", _emit)]),
        Route(text, [parse, *_passes("quant-convert"), to_linalg, *_passes(gpu.steps())]),
        Route(text, [*linalg, *_passes([cpu])]),
        Route(text, [*linalg, *_passes([gpu])]),
    ]


def seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def calls(work: Callable[[], Any]) -> tuple[Any, float]:
    profile = cProfile.Profile()
    return profile.runcall(work), sum(entry.callcount for entry in profile.getstats())


def follow(route: Route, links: int, names: Collection[str], meter: Meter) -> dict[str, Sample]:
    """Run the route as far as the last of the named steps."""
    samples: dict[str, Sample] = {}
    gc.collect()
    with CollectorPause():
        value = route.source(links)
        for name, run, is_aside in route.steps:
            if len(samples) == len(names):
                break
            if name in names and name not in samples:
                ops = _count(value)
                result, cost = meter(partial(run, value.clone() if is_aside else value))
                samples[name] = Sample(ops or _count(result), cost)
                value = value if is_aside else result
            elif not is_aside:
                value = run(value)
    return samples


def _count(value: object) -> int:
    return len(all_ops(value)) if isinstance(value, ModuleOp) else 0


def compare(
    route: Route, names: Collection[str], sizes: Sequence[int], meter: Meter
) -> Iterator[tuple[str, Sample, Sample]]:
    short, long = (follow(route, n * _PROBE_LINKS, names, seconds) for n in (1, 2))
    density = {name: max(1, long[name].ops - short[name].ops) / _PROBE_LINKS for name in names}
    while density:
        least = min(density.values())
        group = {
            name: density.pop(name)
            for name in names
            if 0 < density.get(name, 0) <= least * _SLACK**2
        }
        middle = (least * max(group.values())) ** 0.5
        print(f"running {', '.join(sorted(group))}", file=sys.stderr)
        small, large = (follow(route, round(ops / middle), group, meter) for ops in sizes)
        yield from ((name, small[name], large[name]) for name in group)


def growth(row: tuple[str, Sample, Sample]) -> float:
    _, small, large = row
    return large.cost / small.cost / (large.ops / small.ops)


def main() -> None:
    known = [*PASSES, "parse", "verify", "print", "import-onnx", "emit-llvm", "walk"]
    parser = argparse.ArgumentParser(description=__doc__)
    add = partial(parser.add_argument, nargs="+")
    add("--passes", choices=known, metavar="PASS", help="default: all but the two whole pipelines")
    add("--shapes", choices=SHAPES, default=list(SHAPES), help="default: all, one after another")
    add("--ops", nargs=2, type=int, default=[10_000, 100_000], metavar="N")
    parser.add_argument("--calls", action="store_true", help="count calls, which no load disturbs")
    options = parser.parse_args()
    logging.disable()
    wanted = set(options.passes or [name for name in known if not name.startswith("lower-to-")])
    rows: list[tuple[str, Sample, Sample]] = []
    for route in routes(options.shapes):
        if names := wanted & {step.name for step in route.steps}:
            rows += compare(route, names, options.ops, calls if options.calls else seconds)
            wanted -= names
    if wanted:
        raise SystemExit(f"no route has {', '.join(sorted(wanted))}")
    unit, form = ("calls", "11,") if options.calls else ("seconds", "11.3f")
    print(f"{'':20}", *[f"{'ops':>8}{unit:>11}"] * 2, "  ratio growth")
    for name, small, large in sorted(rows, key=growth, reverse=True):
        cells = [f"{sample.ops:8,}{sample.cost:{form}}" for sample in (small, large)]
        print(
            f"{name:20}",
            *cells,
            f"{large.cost / small.cost:7.1f}{growth((name, small, large)):7.2f}",
        )


if __name__ == "__main__":
    main()

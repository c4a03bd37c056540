"""Measures narrowcast against itself: compile time, calls, int8, threads, linalg and memory."""

import argparse
import re
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from cases import GRID, Shape, lstm_case

import narrowcast
from narrowcast.analysis.bench import measure
from narrowcast.analysis.timing import seconds_per_call, timed
from narrowcast.frontends.mlir import new_context, parse, to_text
from narrowcast.registry import PASSES

TINY = "func.func @main(%x: tensor<1xf32>) -> tensor<1xf32> { func.return %x : tensor<1xf32> }"


def compile_time(folder: Path, **options: object) -> None:
    """Seconds from the ONNX file to a callable; the first line includes the imports."""
    for shape in GRID:
        build = partial(narrowcast.compile, lstm_case(shape, folder).model, cache=False, **options)
        cells = [f"{p} {timed(partial(build, precision=p))[1]:5.2f} s" for p in ("int8", "f32")]
        print(f"{shape!s:18}", *cells, sep=" | ")


def call_overhead(folder: Path, **options: object) -> None:
    """The cost of a call that has next to nothing to compute."""
    copy = narrowcast.compile(parse(TINY), **options)
    case = lstm_case(Shape(1, 1, 1, 1), folder)
    lstm = narrowcast.compile(case.model, **options)
    calls = {
        "one array in, one out": partial(copy, np.zeros(1, np.float32)),
        f"LSTM {case.name} by position": partial(lstm, *case.feeds.values()),
        f"LSTM {case.name} by name": partial(lstm, **case.feeds),
    }
    for name, seconds in seconds_per_call(calls).items():
        print(f"{name:28} {seconds * 1e6:6.2f} us")


def int8_gain(folder: Path, **options: object) -> None:
    """precision="int8" beside our own float32, on one sample, where it has the least to gain."""
    for steps in (1, 100):
        for size in (16, 128, 512):
            case = lstm_case(Shape(steps, 1, size, size), folder)
            rows = measure(narrowcast.load(case.model), case.feeds, "int8", **options)
            cells = [f"{row.precision} {row.call_seconds * 1e6:9.1f} us" for row in rows]
            gain = rows[0].call_seconds / rows[1].call_seconds
            print(f"{case.name:18}", *cells, f"{gain:.2f}x as fast", sep=" | ")


def second_thread(folder: Path, cpu: str | None, **_: object) -> None:
    """int8 with two threads beside one, on the grid and on sizes around those that are shared."""
    near = [Shape(100, 1, size, size) for size in (160, 192, 224, 288)]
    near += [Shape(50, batch, 64, 64) for batch in (4, 8, 16, 32)]
    near += [Shape(steps, 1, 128, 128, 2) for steps in (2, 10, 20, 40)]
    near += [Shape(1, 1, 512, 512), Shape(1, 8, 256, 256), Shape(4, 1, 256, 256)]
    worst = 0.0
    for shape in GRID + near:
        case = lstm_case(shape, folder)
        programs = {n: narrowcast.compile(case.model, "int8", cpu=cpu, threads=n) for n in (1, 2)}
        times = seconds_per_call({str(n): partial(p, **case.feeds) for n, p in programs.items()})
        one, two = (seconds * 1e6 for seconds in times.values())
        worst = max(worst, two / one)
        print(f"{case.name:18} | one {one:9.1f} us | two {two:9.1f} us | {two / one:.2f}x the time")
    print(f"at worst {worst:.2f}x the time")


def through_linalg(folder: Path, **options: object) -> None:
    """The printed linalg text, compiled alone, beside the direct int8 compile."""
    for shape in (Shape(1, 1, 128, 128), Shape(100, 1, 128, 128), Shape(50, 16, 256, 256)):
        case = lstm_case(shape, folder)
        module = narrowcast.load(case.model)
        direct = narrowcast.compile(module, precision="int8", **options)
        for name in ("quant-convert", "convert-to-linalg"):
            PASSES[name]()().apply(new_context(), module)
        printed = narrowcast.compile(parse(to_text(module)), **options)
        calls = {"direct": partial(direct, **case.feeds), "text": partial(printed, **case.feeds)}
        same = all(map(np.array_equal, calls["direct"](), calls["text"]()))
        times = seconds_per_call(calls)
        cells = [f"{name} {seconds * 1e6:9.1f} us" for name, seconds in times.items()]
        cells.append(f"{times['text'] / times['direct']:.2f}x the time")
        print(f"{case.name:18}", *cells, "same results" if same else "RESULTS DIFFER", sep=" | ")


def peak_memory(folder: Path, **options: object) -> None:
    """The growth of resident memory during an int8 call, beyond its results (Linux only)."""

    def resident(field: str) -> int:
        return 1024 * int(
            re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]
        )

    for steps in (1_000, 10_000, 100_000, 1_000_000):
        case = lstm_case(Shape(steps, 1, 64, 64), folder)
        program = narrowcast.compile(case.model, precision="int8", **options)
        Path("/proc/self/clear_refs").write_text("5")  # Starts the peak afresh.
        before = resident("VmRSS")
        results = sum(result.nbytes for result in program(**case.feeds))
        beyond = max(resident("VmHWM") - before - results, 0)
        print(f"{case.name:18} | results {results / 1e6:6.1f} MB | beyond {beyond / 1e6:6.1f} MB")


SECTIONS = {
    "compile": compile_time,
    "call": call_overhead,
    "int8": int8_gain,
    "threads": second_thread,
    "linalg": through_linalg,
    "memory": peak_memory,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--cpu", help="an LLVM name such as haswell (default: this one)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in args.only:
            print(f"\n{name}: {SECTIONS[name].__doc__}", flush=True)
            SECTIONS[name](Path(folder), cpu=args.cpu, threads=1)


if __name__ == "__main__":
    main()

"""Times whole models through Python, the command line and a C library, and their compilation.

Each model is X.onnx, with inputs in X.npz.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import narrowcast
from narrowcast.analysis.timing import seconds_per_call, timed

COMMANDS = Path(sys.executable).parent

# Prints the best time of a call, on inputs that it reads from its standard input.
_TIMER = """
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "model.h"
static void *next(size_t size) {{
  void *data = malloc(size);
  if (fread(data, 1, size, stdin) != size) exit(1);
  return data;
}}
static double now(void) {{
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + t.tv_nsec * 1e-9;
}}
int main(void) {{
  model_inputs inputs;
  model_results results = {{0}};
  {assignments}
  double best = 1e9, start, end = now() + 1;
  while ((start = now()) < end) {{
    if (model_run(&inputs, &results, NULL) != MODEL_OK) return 1;
    double seconds = now() - start;
    if (seconds < best) best = seconds;
  }}
  printf("%g", best);
}}
"""


def fresh_process(*command: object, cache: Path | str) -> tuple[float, int]:
    """The seconds that a command takes, and its peak memory in bytes."""
    environment = os.environ | {"NARROWCAST_CACHE": str(cache)}

    def run() -> int:
        with subprocess.Popen(
            [*map(str, command)], env=environment, stdout=subprocess.PIPE
        ) as child:
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            raise SystemExit(f"{command} failed")
        return usage.ru_maxrss * 1024

    peak, seconds = timed(run)
    return seconds, peak


def in_c(model: Path, feeds: dict, program, folder: Path, precision: str) -> float:
    narrowcast.build(model, folder / "model.o", precision=precision, threads=1)
    fields = re.findall(r"\bin_\w+(?=;)", (folder / "model.h").read_text())
    arrays, lines = [feeds[each.name] for each in program.signature.arguments], []
    for field, array, argument in zip(fields, arrays, program.signature.arguments, strict=True):
        lines.append(f"inputs.{field}.data = next({array.nbytes});")
        if argument.shape != array.shape:
            lines += [f"inputs.{field}.shape[{k}] = {n};" for k, n in enumerate(array.shape)]
    (folder / "timer.c").write_text(_TIMER.format(assignments="\n".join(lines)))
    build = ["cc", "-O1", "timer.c", "model.o", "-lm", "-pthread", "-o", "timer"]
    subprocess.run(build, cwd=folder, check=True)
    data = b"".join(array.tobytes() for array in arrays)
    return float(subprocess.check_output([folder / "timer"], input=data))


def survey(model: Path, folder: Path, precision: str) -> str:
    inputs = model.with_suffix(".npz")
    feeds, cache = dict(np.load(inputs)), folder / "cache"
    script = "import sys, narrowcast; narrowcast.compile(*sys.argv[1:], threads=1)"
    compiling = partial(fresh_process, sys.executable, "-c", script, model, precision, cache=cache)
    (cold, peak), warm = compiling(), min(compiling()[0] for _ in range(3))
    flags = "--inputs", inputs, "--precision", precision, "--threads", 1, "-o", folder / "out.npz"
    run = partial(fresh_process, COMMANDS / "narrowcast", "run", model, *flags, cache=cache)
    command = min(run()[0] for _ in range(3))
    os.environ["NARROWCAST_CACHE"] = str(cache)
    program = narrowcast.compile(model, precision, threads=1)
    (python,) = seconds_per_call({"python": partial(program, **feeds)}).values()
    native = in_c(model, feeds, program, folder, precision)
    return (
        f"compile {cold:5.1f} s, {peak / 1e6:4.0f} MB | from the cache {warm:.2f} s | "
        f"narrowcast run {command:.2f} s | Python {python * 1e6:8.1f} us | C {native * 1e6:8.1f} us"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path)
    parser.add_argument("--precision", default="int8")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "empty.mlir").write_text("func.func @main() { return }")
        command = COMMANDS / "narrowcast-opt", folder / "empty.mlir"
        seconds = min(fresh_process(*command, cache="off")[0] for _ in range(5))
        print(f"narrowcast-opt starts in {seconds:.2f} s")
        # A child's peak memory starts at its parent's, so each model gets a new parent.
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
            for model in args.models:
                line = pool.submit(survey, model, folder, args.precision).result()
                print(f"{model.stem:18} | {line}", flush=True)


if __name__ == "__main__":
    main()

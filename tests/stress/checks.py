"""What counts as a right answer, and as a clean error."""

import ctypes
import math
import signal
from contextlib import contextmanager

import ml_dtypes
import numpy as np
from support.guards import guarded
from xdsl.dialects import tensor

import narrowcast
from narrowcast.frontends.mlir import verify
from narrowcast.lowering.cpu.targets import CPUS, missing_here
from narrowcast.reference import Reference
from narrowcast.reference.interpreter import Interpreter
from narrowcast.runtime.options import Options
from narrowcast.runtime.prepare import narrow, prepare
from narrowcast.transforms.layers import layers_of

# One of each family that this machine can run.
_CPUS = [*{target: cpu for cpu, target in CPUS.items() if not missing_here(target)}.values()]

# Relative to a result's largest element. The last bit of a sum can tip a later rounding to f16,
# bf16 or int8 the other way, so these allow a few steps of the type.
TOLERANCES = {"f32": 5e-5, "f16": 4e-3, "bf16": 3e-2, "int8": 3e-2}
_TYPE_TOLERANCES = {"float16": TOLERANCES["f16"], "bfloat16": TOLERANCES["bf16"]}

_MAX_ELEMENTS = 1 << 20
_REFERENCE_SECONDS = 1
_MAX_MESSAGE = 2000
_M_PERTURB, _JUNK = -6, 0x80


class _TooLong(BaseException):
    pass


def require_clean(error):
    """One line, but for the list of unsupported ops and the notes on a conflict of types."""
    first, *rest = str(error).split("\n")
    assert 0 < len(first) < _MAX_MESSAGE, f"a message of {len(first)} characters"
    assert all(line.startswith("  ") for line in rest), f"a message of several lines: {error}"


def random_options(random, narrows=True):
    options = {"cpu": random.choice([None, None, *_CPUS]), "threads": random.choice([1, 1, 2, 3])}
    if narrows:
        options["precision"] = random.choice(["f32", "f32", "f32", "f16", "bf16", "int8"])
        if options["precision"] == "int8":
            options["layers"] = {"*": "int8"}
    return options


def both_ways(module, **options):
    """The module compiled, and the same narrowed module in the reference."""
    prepared = prepare(narrowcast._own_module(module), options.get("entry"))
    if not layers_of(prepared.module):
        options.pop("layers", None)
    narrow(prepared, Options(**options))
    return narrowcast.compile(module, **options), prepared


def _is_float(array):
    return array.dtype.kind not in "iub"


def difference(found, expected, tolerance):
    """Words for the first result that differs, if one does."""
    for position, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            shapes = (f"{x.dtype}{list(x.shape)}" for x in (ours, theirs))
            return f"result {position} is {' and not '.join(shapes)}"
        if _is_float(ours) and tolerance:
            share = max(tolerance, _TYPE_TOLERANCES.get(ours.dtype.name, 0))
            with np.errstate(all="ignore"):
                ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
                scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
                wrong = ~np.isclose(ours, theirs, rtol=0, atol=share * scale, equal_nan=True)
        else:
            wrong = (ours != theirs) & ((ours == ours) | (theirs == theirs))
        if wrong.any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            return (
                f"{wrong.sum()} elements of result {position}, of shape {list(ours.shape)}, "
                f"differ; at {at} it has {ours[at]} and not {theirs[at]}"
            )
    return None


def call_guarded(program, inputs):
    """With each array ending at a page that cannot be touched, and again starting after one."""
    # glibc then fills new memory with huge numbers, so that a read of it shows.
    ctypes.CDLL(None).mallopt(_M_PERTURB, _JUNK)
    try:
        return [program(*(guarded(x, at_end) for x in inputs)) for at_end in (True, False)]
    finally:
        ctypes.CDLL(None).mallopt(_M_PERTURB, 0)


def inputs_for(signature, random):
    """Small numbers, or None if the arguments would be huge. Dynamic sizes mostly agree."""
    rng, usual, inputs = np.random.default_rng(random.getrandbits(32)), random.randint(1, 4), []
    for argument in signature.arguments:
        free = usual if random.random() < 0.85 else random.randint(0, 5)
        shape = [free if size is None else size for size in argument.shape]
        if math.prod(filter(None, shape)) > _MAX_ELEMENTS:
            return None
        low = 0 if argument.dtype.kind in "iub" else -3
        inputs.append(np.asarray(rng.integers(low, 3, shape)).astype(argument.dtype))
    return inputs


@contextmanager
def _briefly():
    def stop(*_):
        raise _TooLong

    signal.signal(signal.SIGVTALRM, stop)
    signal.setitimer(signal.ITIMER_VIRTUAL, _REFERENCE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


class _Shaken(Interpreter):
    """Takes the liberties that compiled code has: other roundings, and junk in empty tensors."""

    def __init__(self, seed):
        super().__init__()
        self.rng = np.random.default_rng(seed)

    def run_op(self, op, operands):
        results = super().run_op(op, operands)
        if isinstance(op, tensor.EmptyOp):
            return tuple(
                np.asarray(self.rng.normal(0, 50, x.shape)).astype(x.dtype) for x in results
            )
        return tuple(self._rounded(x) if op.operands and _is_float(x) else x for x in results)

    def _rounded(self, x):
        steps = self.rng.integers(-2, 3, np.shape(x)) * float(ml_dtypes.finfo(x.dtype).eps)
        return (x * (1 + steps)).astype(x.dtype)


def _is_open(prepared, inputs, expected, tolerance):
    """Whether the program itself leaves its results open, as floor(exp(log(3))) does."""
    for seed in range(6):
        try:
            with np.errstate(all="ignore"):
                shaken = Reference(prepared.module, prepared.entry, _Shaken(seed))(*inputs)
        except narrowcast.Error:
            return True
        if difference(shaken, expected, tolerance):
            return True
    return False


def try_mutant(module, random, compiled_share, entry=None):
    """Run a module that a damaged file gave, and say how far it got."""
    verify(module)
    stage = "loaded"
    try:
        reference = narrowcast.reference(module, entry=entry)
        if (inputs := inputs_for(reference.signature, random)) is None:
            return stage
        stage = "failed in the reference"
        with _briefly(), suppress_clean():
            reference(*inputs)
            stage = "ran in the reference"
        if random.random() >= compiled_share:
            return stage
        options = random_options(random)
        program, prepared = both_ways(module, entry=entry, **options)
        with _briefly():
            expected = results_or_none(Reference(prepared.module, prepared.entry), inputs)
    except _TooLong:  # A changed number can make a valid program that runs for years.
        return "loaded, but runs too long"
    except narrowcast.Error as error:
        require_clean(error)
        return stage
    if expected is None:
        # Compiled code may drop the op that fails, so it only has to survive.
        with suppress_clean():
            call_guarded(program, inputs)
        return "compiled, and failed in the reference"
    tolerance = TOLERANCES[options["precision"]]
    for found in call_guarded(program, inputs):
        if cause := difference(found, expected, tolerance):
            assert _is_open(prepared, inputs, expected, tolerance), f"{cause}, with {options}"
            return "compiled, but its results are open"
    return "compiled and agreed"


def load_or_none(path, data):
    path.write_bytes(data)
    with suppress_clean():
        return narrowcast.load(path)


def results_or_none(reference, inputs):
    with suppress_clean():
        return reference(*inputs)


@contextmanager
def suppress_clean():
    try:
        yield
    except narrowcast.Error as error:
        require_clean(error)

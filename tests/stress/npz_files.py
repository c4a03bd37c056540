"""Damaged `.npz` files, read as `narrowcast run` and `--calibration` read them."""

import re
import warnings
import zipfile
from functools import cache
from io import BytesIO
from random import Random

import numpy as np
from support.comparisons import assert_same_bits
from support.compiled import compile_text

import narrowcast
from narrowcast.analysis.calibration import samples_of
from narrowcast.tools.commands.common import read_inputs
from stress.checks import require_clean, suppress_clean
from stress.damage import NUMBERS, damage_list, damaged_bytes

QUICK_COUNT, FULL_COUNT = 400, 10_000

_METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED] * 4 + [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
_NAMES = ["x", "x.npy.npy", "", ".npy", "x/", "../x.npy", "y.npy", "n.npy", "x\n.npy", "é" * 300]
_DTYPES = ["'>f4'", "'>i8'", "'<f8'", "'<i4'", "'|O'", "'<U1'", "'|V4'", "'|S0'", "'<M8[s]'"]
_DTYPES += ["[('a', '<f4')]", "('<f4', (2,))", "'<f4,<f4'", "'<U999999999'", "[]", "None", "4"]
_FIELDS = {
    r"(?<=[( ])\d+": [*map(str, NUMBERS), "True", "1.0", "3L", "(1,)", "9" * 5000],
    r"'[<|]\w+'": _DTYPES,
    r"True|False": ["True", "False", "0", "None"],
    r"\([\d, ]*\)": ["()", "(0,)", "[3]", f"({'1, ' * 70})", "(" * 300 + ")" * 300],
    r"'[a-z_]{5,}'": ["'shape'", "'descr'", "''", "1"],
}


@cache
def originals():
    """The program that the files are for. It returns its arguments."""
    types = "tensor<?x3xf32>, tensor<?xi64>, tensor<f32>"
    arguments = ", ".join(f"%{name}: {type}" for name, type in zip("xns", types.split(", ")))
    return compile_text(
        f"func.func @main({arguments}) -> ({types}) {{ return %x, %n, %s : {types} }}"
    )


def _arrays(random):
    rng = np.random.default_rng(random.getrandbits(32))
    x = rng.standard_normal((random.choice([0, 1, 2, 11, 999]), 3), np.float32)
    return {
        "x": random.choice([x, np.asfortranarray(x), x.astype(">f4")]),
        "n": rng.integers(0, 9, random.choice([0, 3, 1999])),
        "s": np.array(2, np.float32),
    }


def _member(array):
    np.save(stream := BytesIO(), array)
    return stream.getvalue()


def _archive(members, method):
    stream = BytesIO()
    with zipfile.ZipFile(stream, "w") as archive, warnings.catch_warnings(action="ignore"):
        for name, data in members:
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return stream.getvalue()


def _with_damaged_header(member, random):
    header, data = member[10:].split(b"\n", 1)
    pattern, others = random.choice(list(_FIELDS.items()))
    if found := list(re.finditer(pattern.encode(), header)):
        start, end = random.choice(found).span()
        header = header[:start] + random.choice(others).encode() + header[end:]
    return member[:8] + (len(header) + 1).to_bytes(2, "little") + header + b"\n" + data


def _damaged_near_a_header(data, random):
    """Most of a file's bytes are numbers, where damage is all alike."""
    starts = [found.start() for found in re.finditer(b"PK|NUMPY|shape", data)]
    start = random.choice(starts)
    return data[:start] + damaged_bytes(data[start : start + 30], random) + data[start + 30 :]


def mutant(arrays, random):
    """The file, and whether its checksums are still those of `arrays`."""
    members = [(f"{name}.npy", _member(array)) for name, array in arrays.items()]
    at, method = random.randrange(len(members)), random.choice(_METHODS)
    name, data = members[at]
    match random.randrange(10):
        case 0 | 1:
            return damaged_bytes(_archive(members, method), random), True
        case 2 | 3 | 4:
            return _damaged_near_a_header(_archive(members, method), random), True
        case 5:
            damage_list(members, random)
        case 6:
            members[at] = random.choice(_NAMES), data
        case 7:
            members[at] = name, damaged_bytes(data[:160], random) + data[160:]
        case _:
            members[at] = name, _with_damaged_header(data, random)
    return _archive(members, method), False


def case(seed, folder):
    random, path, program = Random(seed), folder / "mutant.npz", originals()
    data, has_old_checksums = mutant(arrays := _arrays(random), random)
    path.write_bytes(data)
    with suppress_clean():
        for sample in samples_of(path, program.signature):
            assert len(sample) == len(arrays)
    try:
        inputs = read_inputs(program.signature, str(path))
    except narrowcast.Error as error:
        require_clean(error)
        return "refused"
    if not has_old_checksums:
        with np.load(path) as archive:
            arrays = {name: archive[name] for name in arrays}
    expected = [x.astype(x.dtype.newbyteorder("=")) for x in arrays.values()]
    assert_same_bits(program(*inputs.values()), expected)
    return "read rightly"

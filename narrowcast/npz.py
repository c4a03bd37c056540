"""Named arrays in `.npz` files.

`np.savez` takes the names as keywords, so it cannot write one called "file", and `np.load` mixes
up "x" and "x.npy". Going through `zipfile` has neither fault.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from numpy.lib.format import read_array, write_array

from narrowcast.errors import Error, one_line
from narrowcast.files import is_device, replacing

if TYPE_CHECKING:
    from narrowcast.dialects.arrays import Array

MAX_UNPACKED_BYTES = 1 << 30
MAX_GROWTH = 100
"""A file may unpack to that many bytes, or to this many times its size."""

_SUFFIX = ".npy"
_MAX_NAME_BYTES = 0xFFFF - len(_SUFFIX)


def read(path: str | os.PathLike[str]) -> dict[str, Array]:
    """Every array in the file. Pickled objects are refused."""
    place = os.fspath(path)
    arrays: dict[str, Array] = {}
    try:
        with ZipFile(path) as archive:
            _check_growth(archive, os.path.getsize(path))
            for member in archive.infolist():
                name = member.filename.removesuffix(_SUFFIX)
                place = f"{os.fspath(path)}: array {name[:80]!r}"
                if name in arrays:
                    raise Error("the file holds it twice")
                arrays[name] = _read_member(archive, member)
    except Error as error:
        raise Error(f"{place}: {error}") from None
    except OSError as error:
        raise Error(f"{place}: cannot read it: {error.strerror or error}") from error
    except Exception as error:  # A damaged file fails in zipfile, a decompressor or NumPy's parser.
        cause = one_line(str(error)) or "it is cut short"
        if os.fspath(path).endswith(_SUFFIX):
            cause = "an .npy file has no names; write np.savez(path, name=array) instead"
        raise Error(f"{place}: cannot read it as .npz data: {cause}") from error
    return arrays


def _check_growth(archive: ZipFile, file_bytes: int) -> None:
    total = sum(member.file_size for member in archive.infolist())
    if total > max(MAX_UNPACKED_BYTES, MAX_GROWTH * file_bytes):
        raise Error(
            f"its {file_bytes:,} bytes would unpack to {total:,}, which is over both "
            f"{MAX_UNPACKED_BYTES >> 30} GiB and {MAX_GROWTH} times its size; save it uncompressed"
        )


def _read_member(archive: ZipFile, member: ZipInfo) -> Array:
    # With any other method, zipfile unpacks without regard to the stated size.
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise Error("it must be stored or deflated, as np.savez and np.savez_compressed write it")
    with archive.open(member) as stream:
        array = read_array(stream, allow_pickle=False)
        # Only a read up to the end tests the checksum, which also covers the shape.
        if stream.read(1):
            raise Error(f"it holds more data than its shape {list(array.shape)} takes")
    return array


def write(path: str | os.PathLike[str], arrays: Mapping[str, Array]) -> None:
    for name in arrays:
        if "\0" in name or len(name.encode()) > _MAX_NAME_BYTES:
            raise Error(f"{os.fspath(path)}: an .npz file cannot hold the name {name[:80]!r}")
    with replacing(path) as stream:
        # /dev/null lets zipfile seek but gives it false positions, so it gets only what a pipe has.
        piped: Any = SimpleNamespace(write=stream.write, flush=stream.flush)
        with ZipFile(piped if is_device(os.fspath(path)) else stream, "w") as archive:
            for name, array in arrays.items():
                with archive.open(name + _SUFFIX, "w", force_zip64=True) as member:
                    write_array(member, array, allow_pickle=False)

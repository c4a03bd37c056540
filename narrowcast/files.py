"""Checks on the user's paths, and output files that are either complete or untouched."""

import os
from collections.abc import Generator, Iterable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast

from narrowcast.errors import Error

DRAFT_PREFIX = ".narrowcast-"


def path_text(path: object, role: str) -> str:
    """`path` as a string that a file could have as its name. Errors call it `role`."""
    text = cast("object", path.__fspath__() if isinstance(path, os.PathLike) else path)
    if not isinstance(text, str):
        raise Error(f"{role} must be a path, not {type(text).__name__}")
    if not text:
        raise Error(f"{role} must be a path, not an empty string")
    with suppress(UnicodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise Error(f"{role} must be a path, and no file can have the name {text[:80]!r}")


def is_device(path: str) -> bool:
    """Whether it is something like a pipe or /dev/null, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path)


def check_outputs(outputs: Iterable[str], inputs: Iterable[str | None] = ()) -> None:
    """Find a slip in a path before minutes of work, and before it costs the user a file."""
    read = {os.path.realpath(path) for path in inputs if path}
    written: set[str] = set()
    for path in map(_output_text, outputs):
        if is_device(path):
            continue
        target = os.path.realpath(path)
        folder = os.path.dirname(target)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise Error(f"{path}: cannot write it: its folder is missing or read-only")
        if target in read:
            raise Error(f"{path}: it is an input too; give the output another name")
        if target in written:
            raise Error(f"{path}: two outputs cannot go to one file")
        written.add(target)


def check_text_output(path: object) -> None:
    """Text under an ONNX file's name could not be read back, and may replace the model."""
    if (text := _output_text(path)).lower().endswith(".onnx"):
        raise Error(f"{text}: the output is text, not ONNX; give it an ending such as .mlir")


def _output_text(path: object) -> str:
    text = path_text(path, "the output")
    if os.path.isdir(text) or not os.path.basename(text):
        raise Error(f"{text}: cannot write it: it is a folder")
    # Renaming a draft over it would succeed.
    if os.path.isfile(text) and not os.access(text, os.W_OK):
        raise Error(f"{text}: cannot write it: it is read-only")
    return text


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Generator[BinaryIO]:
    """A stream whose contents appear at `path` only if the block ends without an exception."""
    path = _output_text(path)
    try:
        if is_device(path):
            with open(path, "wb") as stream:
                yield stream
        else:
            yield from _through_draft(Path(os.path.realpath(path)))
    except OSError as error:
        raise Error(f"{path}: cannot write it: {error.strerror or error}") from error


def _through_draft(target: Path) -> Generator[BinaryIO]:
    draft = target.with_name(f"{DRAFT_PREFIX}{os.urandom(8).hex()}")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                draft.chmod(target.stat().st_mode)
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)

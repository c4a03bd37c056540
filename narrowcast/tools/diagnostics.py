"""Collects errors and remarks, and checks them against `expected-error` comments."""

import logging
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

from narrowcast.errors import Error, OperationError, place_of
from narrowcast.frontends.mlir.source import SourceError

_DIRECTIVE = re.compile(r"expected-(?:error|remark|warning|note)\b")
_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|remark|warning|note)(?P<regex>-re)?\s*"
    r"(?:@(?P<where>[-+]\d+|above|below|unknown))?\s*\{\{(?P<text>.*)\}\}\s*"
)
_COMMENT = re.compile(r'(?:[^"/]++|"(?:[^"\\]++|\\.)*+"|/(?!/))*+//(.*)')


class Diagnostic(NamedTuple):
    place: str
    severity: str
    text: str

    @classmethod
    def of(cls, error: Error) -> Self:
        match error:
            case SourceError():
                return cls(str(error.place), "error", error.cause)
            case OperationError():
                return cls(place_of(error.op), "error", error.cause)
            case _:
                return cls("narrowcast-opt", "error", str(error))

    def __str__(self) -> str:
        return f"{self.place}: {self.severity}: {self.text}"


class _RemarkHandler(logging.Handler):
    def __init__(self, found: list[Diagnostic]) -> None:
        super().__init__()
        self.found = found

    def emit(self, record: logging.LogRecord) -> None:
        op, text = getattr(record, "op", None), getattr(record, "text", record.getMessage())
        self.found.append(Diagnostic(place_of(op) if op else "narrowcast-opt", "remark", text))


@contextmanager
def collected() -> Generator[list[Diagnostic]]:
    """The remarks that a block makes, and the error that ends it, which goes no further."""
    found: list[Diagnostic] = []
    logger, handler = logging.getLogger("narrowcast"), _RemarkHandler(found)
    logger.addHandler(handler)
    try:
        yield found
    except Error as error:
        found.append(Diagnostic.of(error))
    finally:
        logger.removeHandler(handler)


class _Expectation(NamedTuple):
    written: Diagnostic
    pattern: re.Pattern[str]
    line: int | None
    """None stands for any place that is not a line of the file."""


def mismatches(
    found: Sequence[Diagnostic], text: str, name: str, first_line: int
) -> list[Diagnostic]:
    """An error for each diagnostic that `text` does not expect, or expects in vain."""
    waiting: dict[int | None, list[_Expectation]] = defaultdict(list)
    for expectation in _expectations(text, name, first_line):
        waiting[expectation.line].append(expectation)

    faults: list[Diagnostic] = []
    for place, severity, message in found:
        in_file = re.match(rf"{re.escape(name)}:(\d+):", place)
        candidates = waiting[int(in_file[1]) if in_file else None]
        for candidate in candidates:
            if candidate.written.severity == severity and candidate.pattern.search(message):
                candidates.remove(candidate)
                break
        else:
            faults.append(Diagnostic(place, "error", f"unexpected {severity}: {message}"))
    for place, severity, message in (e.written for left in waiting.values() for e in left):
        faults.append(
            Diagnostic(place, "error", f'expected {severity} "{message}" was not produced')
        )
    return faults


def _expectations(text: str, name: str, first_line: int) -> Iterator[_Expectation]:
    directives: dict[int, re.Match[str]] = {}
    for number, line in enumerate(text.split("\n"), first_line):
        comment = _COMMENT.match(line)
        if comment and (start := _DIRECTIVE.search(line, comment.start(1))):
            if (directive := _EXPECTATION.fullmatch(line, start.start())) is None:
                raise Error(f"{name}:{number}: write this as `{start[0]} @+1 {{{{text}}}}`")
            directives[number] = directive

    for number, directive in directives.items():
        place = f"{name}:{number}:{directive.start() + 1}"
        where, line = directive["where"] or "+0", number
        if where in ("above", "below"):
            while line in directives:
                line += 1 if where == "below" else -1
        else:
            line = None if where == "unknown" else number + int(where)
        written = Diagnostic(place, directive["severity"], directive["text"])
        yield _Expectation(written, _pattern(written, bool(directive["regex"])), line)


def _pattern(written: Diagnostic, has_regexes: bool) -> re.Pattern[str]:
    """The text to find; after `-re`, each inner {{...}} is a regular expression."""
    parts = re.split(r"\{\{(.*?)\}\}", written.text) if has_regexes else [written.text]
    try:
        return re.compile(
            "".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts))
        )
    except re.error as error:
        raise Error(f"{written.place}: bad regular expression: {error}") from None

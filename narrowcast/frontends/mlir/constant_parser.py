"""Parses dense constants straight to their bytes.

xDSL reads a float's hex bits as an integer, builds a Python object for each element, expands a
splat of any size, and keeps `dense_resource` blobs in one table for the whole process.
"""

# The work-arounds override and call xDSL's protected methods.
# pyright: reportPrivateUsage=false

import binascii
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import (
    AnyDenseElement,
    AnyFloat,
    BytesAttr,
    ComplexType,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    IntegerType,
    RankedStructure,
    i64,
)
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from narrowcast.frontends.mlir.attribute_parser import AttributeParser
from narrowcast.frontends.mlir.source import MAX_SPLAT_BYTES

_LITERAL = re.compile(r"(?:[^>:/]++|//[^\n]*+)*+")
_METADATA = re.compile(r'^[^/"\n]*?(\{-#)', re.MULTILINE)
_ALIGNMENT_BYTES = 4  # A blob starts with its alignment.
_FALSE, _TRUE = b"\x00", b"\xff"  # As xDSL stores i1.
_EIGHT_BOOLEANS = [
    b"".join(_TRUE if byte >> bit & 1 else _FALSE for bit in range(8)) for byte in range(256)
]


def has_plain_bytes(element: AnyDenseElement) -> bool:
    """Whether xDSL and upstream MLIR store elements of this type as the same bytes."""
    if isinstance(element, ComplexType):
        return has_plain_bytes(element.element_type)
    return not isinstance(element, IntegerType) or element.bitwidth in (8, 16, 32, 64)


def _is_boolean(element: AnyDenseElement) -> bool:
    return isinstance(element, IntegerType) and element.bitwidth == 1


class ConstantParser(AttributeParser):
    def __init__(self, context: Context, text: str, name: str) -> None:
        super().__init__(context, text, name)
        self._splat_bytes = 0
        self._blobs: dict[str, Span] | None = None
        self._blob_bytes: dict[str, bytes] = {}

    def parse_dense_int_or_fp_elements_attr(
        self, type: RankedStructure[AnyDenseElement] | None
    ) -> DenseIntOrFPElementsAttr:
        self.parse_punctuation("<", " in dense attribute")
        first = self._current_token
        # The type comes last but says how to read the elements, so skip them and come back.
        if not self._parse_optional_token(MLIRTokenKind.STRING_LIT):
            self._resume_from(cast(re.Match[str], _LITERAL.match(self.text, self.pos)).end())
        self.parse_punctuation(">", " in dense attribute")
        if type is None:
            self.parse_punctuation(":", " in dense attribute")
            type = self._parse_dense_literal_type()

        if first.kind is MLIRTokenKind.STRING_LIT:
            data = self._from_hex(first.span, type)
        else:
            end = self.pos
            self._resume_from(first.span.start)
            data = self._parse_literal(type)
            self.parse_punctuation(">", " in dense attribute")
            self._resume_from(end)
        return self._dense(type, data, first.span)

    def _dense(
        self, type: RankedStructure[AnyDenseElement], data: bytes, span: Span
    ) -> DenseIntOrFPElementsAttr:
        size = math.prod(type.get_shape()) * type.element_type.compile_time_size
        if len(data) != size:
            self.raise_error(f"{type} needs {size} bytes, but the constant has {len(data)}", span)
        return DenseIntOrFPElementsAttr(type, BytesAttr(data))

    def _from_hex(self, string: Span, type: RankedStructure[AnyDenseElement]) -> bytes:
        data, element, count = self._unhex(string), type.element_type, math.prod(type.get_shape())
        if _is_boolean(element) and data not in (_FALSE, _TRUE) and len(data) == (count + 7) // 8:
            return b"".join(map(_EIGHT_BOOLEANS.__getitem__, data))[:count]  # Upstream packs bits.
        data = self._as_stored(data, element, string)
        return self._splat(data, count, string) if len(data) == element.compile_time_size else data

    def _unhex(self, string: Span, skipped_bytes: int = 0) -> bytes:
        if not self.text.startswith('"0x', string.start):
            self.raise_error('expected a string of hex digits that starts with "0x"', string)
        try:
            return binascii.a2b_hex(
                self.text[string.start + 3 + 2 * skipped_bytes : string.end - 1]
            )
        except ValueError:
            self.raise_error("expected two hex digits for each byte", string)

    def _as_stored(self, data: bytes, element: AnyDenseElement, span: Span) -> bytes:
        if _is_boolean(element):
            return data.translate(_FALSE + _TRUE * 255)
        if not has_plain_bytes(element):
            self.raise_error(f"write constants of {element} as a list, not in hex", span)
        return data

    def _splat(self, element: bytes, count: int, span: Span) -> bytes:
        self._splat_bytes += len(element) * count
        if self._splat_bytes > MAX_SPLAT_BYTES:
            self.raise_error(
                f"splat constants add up to more than {MAX_SPLAT_BYTES >> 30} GiB; use linalg.fill",
                span,
            )
        return element * count

    def _parse_literal(self, type: RankedStructure[AnyDenseElement]) -> bytes:
        first, shape = self._current_token, type.get_shape()
        if first.kind is MLIRTokenKind.GREATER:
            return b""
        if first.kind is not MLIRTokenKind.L_SQUARE:
            return self._splat(self._parse_element(type.element_type), math.prod(shape), first.span)
        self._reach(len(shape))
        data = bytearray()
        self._parse_rows(shape, lambda: data.extend(self._parse_element(type.element_type)))
        return bytes(data)

    def _parse_rows(self, shape: Sequence[int], parse_element: Callable[[], None]) -> None:
        if not shape:
            return parse_element()
        start, inner = self.pos, shape[1:]
        rows = self.parse_list(
            self.Delimiter.SQUARE,
            lambda: self._parse_rows(inner, parse_element),
            context_msg=" in dense attribute",
        )
        if len(rows) != shape[0]:
            self.raise_error(
                f"this list has {len(rows)} items, but the type says {shape[0]}", start
            )

    def _parse_element(self, type: AnyDenseElement) -> bytes:
        start = self.pos
        if isinstance(type, ComplexType):
            with self.in_parens():
                real = self._parse_element(type.element_type)
                self.parse_punctuation(",")
                return real + self._parse_element(type.element_type)
        number = self.parse_optional_number(allow_boolean=_is_boolean(type))
        if number is None:
            self.raise_error(f"expected a value of type {type}")
        if isinstance(type, AnyFloat):
            if not self.text.startswith(("0x", "-0x"), start):
                return type.pack([type.round(float(number))])
            if self.text[start] == "-" or int(number).bit_length() > type.bitwidth:
                self.raise_error(f"these are not the bits of an {type}", start)
            return int(number).to_bytes(type.compile_time_size, "little")
        if isinstance(number, float):
            self.raise_error(f"expected an integer for {type}, not {number}", start)
        stored = (type if isinstance(type, IntegerType) else i64).normalized_value(number)
        if stored is None:
            self.raise_error(f"{number} is out of range for {type}", start)
        return type.pack([stored])

    def _parse_builtin_densearray_attr(self) -> DenseArrayBase:
        with self.in_angle_brackets():
            start, type = self.pos, cast(Any, self.parse_type())
            if not isinstance(type, IntegerType | AnyFloat):
                self.raise_error("an array holds integers or floats", start)
            element = cast(IntegerType | AnyFloat, type)
            items: list[bytes] = []
            if self.parse_optional_punctuation(":"):
                items = self.parse_list(self.Delimiter.NONE, lambda: self._parse_element(element))
        return DenseArrayBase(element, BytesAttr(b"".join(items)))

    def _parse_builtin_dense_resource_attr(self) -> Any:
        with self.in_angle_brackets():
            span, key = self._current_token.span, self._parse_key()
        self.parse_punctuation(":", " in dense_resource attribute")
        type = self._parse_dense_literal_type()
        if key not in self._blob_bytes:
            if (blob := self._find_blobs().get(key)) is None:
                self.raise_error(f"the file has no blob for the resource {key!r}", span)
            self._blob_bytes[key] = self._unhex(blob, _ALIGNMENT_BYTES)
        data = self._as_stored(self._blob_bytes[key], type.element_type, span)
        return self._dense(type, data, span)

    def _find_blobs(self) -> dict[str, Span]:
        """Looks ahead, as the blobs come after the ops that use them."""
        if self._blobs is None:
            self._blobs, here = {}, self.pos
            for section in _METADATA.finditer(self.text):
                self._resume_from(section.start(1))
                self._parse_metadata(self._blobs)
            self._resume_from(here)
        return self._blobs

    def _parse_file_metadata_dictionary(self) -> None:
        self._parse_metadata({})

    def _parse_metadata(self, blobs: dict[str, Span]) -> None:
        def parse_entry(*path: str) -> None:
            span = self._current_token.span
            path = (*path, self._parse_key())
            self.parse_punctuation(":")
            if len(path) < 3:
                self.parse_list(self.Delimiter.BRACES, lambda: parse_entry(*path))
                return
            value = self._consume_token().span
            if path[:2] == ("dialect_resources", "builtin"):
                if path[2] in blobs:
                    self.raise_error(f"the resource {path[2]!r} has two blobs", span)
                blobs[path[2]] = value

        self.parse_list(self.Delimiter.METADATA_TOKEN, parse_entry)

    def _parse_key(self) -> str:
        return self.expect(self.parse_optional_identifier_or_str_literal, "expected a name")

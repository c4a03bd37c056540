"""MLIR's tokens, each found by one match that never backtracks."""

import re

from xdsl.utils.exceptions import ParseError
from xdsl.utils.lexer import Span, Token
from xdsl.utils.mlir_lexer import (
    KIND_BY_PUNCTUATION_SPELLING,
    MLIRLexer,
    MLIRToken,
    MLIRTokenKind,
    StringLiteral,
)

# xDSL's pattern for strings takes exponential time when the closing quote is missing.
_STRING = r'"(?:[^"\\\n\v\f]++|\\["nt\\]|\\[0-9A-Fa-f]{2})*+"'
_BARE = r"[A-Za-z_][\w$.]*+"
_SUFFIX = r"(?:\d++|[A-Za-z$._-][\w$.-]*+)"
_PUNCTUATION = sorted(KIND_BY_PUNCTUATION_SPELLING, key=len, reverse=True)
_PATTERNS = {
    "punctuation": "|".join(map(re.escape, _PUNCTUATION)),
    "BARE_IDENT": _BARE,
    "PERCENT_IDENT": f"%{_SUFFIX}",
    "FLOAT_LIT": r"\d++(?:\.\d*+(?:[eE][+-]?\d++)?|[eE][+-]?\d++)",
    "INTEGER_LIT": r"0x[0-9A-Fa-f]++|\d++",
    "STRING_LIT": _STRING,
    "HASH_IDENT": f"#{_SUFFIX}",
    "CARET_IDENT": rf"\^{_SUFFIX}",
    "EXCLAMATION_IDENT": f"!{_SUFFIX}",
    "AT_IDENT": f"@(?:{_BARE}|{_STRING})",
    "EOF": r"\Z",
    "unexpected": ".",
}
_TOKEN = re.compile(
    r"(?:\s++|//[^\n]*+)*+(?:{})".format(
        "|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items())
    ),
    re.ASCII,
)
_KINDS = dict(MLIRTokenKind.__members__)


class Lexer(MLIRLexer):
    previous_kind: MLIRTokenKind | None = None
    """That of the token before the latest one."""
    _latest_kind: MLIRTokenKind | None = None

    def lex(self) -> MLIRToken:
        match = _TOKEN.match(self.input.content, self.pos)
        assert match is not None
        name = match.lastgroup or "unexpected"
        start, self.pos = match.span(name)
        span = Span(start, self.pos, self.input)
        if name == "punctuation":
            kind = KIND_BY_PUNCTUATION_SPELLING[match[name]]
        elif name == "unexpected":
            if span.text == '"':
                raise ParseError(span, "this string has no closing quote, or an unknown escape")
            raise ParseError(span, f"unexpected character {span.text!r}")
        elif name == "STRING_LIT" and not self._is_utf8(span):
            kind = MLIRTokenKind.BYTES_LIT
        else:
            kind = _KINDS[name]
        self.previous_kind, self._latest_kind = self._latest_kind, kind
        return Token(kind, span)

    def _is_utf8(self, string: Span) -> bool:
        """xDSL takes every escape beyond ASCII for raw bytes, so its own names do not parse."""
        if self.input.content.find("\\", string.start, string.end) < 0:
            return True
        try:
            StringLiteral.from_span(string).bytes_contents.decode()
        except UnicodeDecodeError:
            return False
        return True

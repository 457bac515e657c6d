"""EDN as Clojure prints it, which is wider than the specification: `#object[...]`, records, ratios, `##NaN`.

Vectors and lists become tuples, sets frozensets. Scalars that nothing here computes with keep their text.
"""

import json
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from acklake.errors import FormatError

MAX_DEPTH = 100


@dataclass(frozen=True, slots=True)
class Keyword:
    name: str


@dataclass(frozen=True, slots=True)
class Literal:
    """A symbol, character, regular expression or number other than an integer."""

    text: str


@dataclass(frozen=True, slots=True)
class Tagged:
    tag: str
    value: Any


class Map(dict[Any, Any]):
    """Hashable, because a map can be a key or a member of a set."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))


_WORD = r"""[^\s,;"()\[\]{}\\\x00-\x1f]"""
_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(
    rf"""(?:[\s,]++|;[^\n]*+)*+
    (?: (?P<string>{_STRING})
      | (?P<open>[(\[{{]|\#\{{)
      | (?P<close>[)\]}}])
      | (?P<literal>\#{_STRING}|\#[\#']{_WORD}++|\#<[^\n>]*+>|\\(?:\w++|.))
      | (?P<tag>\#_|\#{_WORD}++)
      | (?P<word>{_WORD}++)
      | (?P<other>.|\Z))""",
    re.VERBOSE | re.DOTALL,
)
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,999})N?")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_SURROGATE = re.compile("[\ud800-\udfff]")
_CLOSERS = {"(": ")", "[": "]", "{": "}", "#{": "}"}
_CONSTANTS = {"nil": None, "true": True, "false": False}
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} deep, which is the limit"


def loads(text: str) -> Any:
    """The first value in the text."""
    return read(text)[0]


def read(text: str, start: int = 0, end: int | None = None) -> tuple[Any, int]:
    """The first value in `text[start:end]`, and the position after it."""
    unfinished: list[tuple[str, list[Any]]] = []  # the open brackets and tags, each with its items so far
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        kind = token.lastgroup or "other"
        source = token[kind]
        if kind == "word":
            value = _word(source)
        elif kind == "string":
            value = _unescape(source[1:-1])
        elif kind == "literal":
            value = Literal(source)
        elif kind in ("open", "tag"):
            if len(unfinished) >= MAX_DEPTH:
                raise FormatError(_TOO_DEEP)
            unfinished.append((source, []))
            continue
        elif kind == "close":
            if not unfinished or _CLOSERS.get(unfinished[-1][0]) != source:
                raise FormatError("its brackets do not match")
            value = _collection(*unfinished.pop())
        else:
            raise FormatError("it is cut off" if source in ("", '"') else "it holds a character that EDN does not")
        while unfinished and unfinished[-1][0] not in _CLOSERS:
            tag = unfinished.pop()[0]
            if tag == "#_":
                break
            value = _tagged(tag[1:], value)
        else:
            if not unfinished:
                return value, token.end()
            unfinished[-1][1].append(value)
    raise FormatError("it is cut off")


def dumps(value: Any, depth: int = 0) -> str:
    """The value on one line. What `json.loads` returns is printed too."""
    if isinstance(value, Keyword):
        return f":{value.name}"
    if isinstance(value, str):
        return _SURROGATE.sub(lambda half: f"\\u{ord(half[0]):04x}", json.dumps(value, ensure_ascii=False))
    if isinstance(value, Literal):
        return value.text
    if value is None or isinstance(value, bool):
        return "nil" if value is None else str(value).lower()
    if isinstance(value, int | float):
        return repr(value)
    if depth >= MAX_DEPTH:
        raise FormatError(_TOO_DEEP)
    if isinstance(value, Tagged):
        return f"#{value.tag} {dumps(value.value, depth + 1)}"
    if isinstance(value, dict):
        pairs = [f"{dumps(key, depth + 1)} {dumps(item, depth + 1)}" for key, item in value.items()]
        return "{" + ", ".join(pairs) + "}"
    items = [dumps(item, depth + 1) for item in value]
    return "#{" + " ".join(sorted(items)) + "}" if isinstance(value, frozenset) else "[" + " ".join(items) + "]"


def name_of(value: Any) -> str | None:
    """A keyword without its colon, or a string: JSON histories spell the one as the other."""
    return value.name if isinstance(value, Keyword) else value if isinstance(value, str) else None


def fields(value: Any) -> dict[str, Any]:
    """A map or record by the names of its keys. Anything else has no fields."""
    record = value.value if isinstance(value, Tagged) else value
    if not isinstance(record, dict):
        return {}
    return {name_of(key) or dumps(key): item for key, item in record.items()}


@lru_cache(maxsize=4096)
def _word(source: str) -> Any:
    if source[0] == ":":
        return Keyword(source[1:])
    if _INTEGER.fullmatch(source):
        return int(source.removesuffix("N"))
    return _CONSTANTS.get(source, Literal(source))


def _unescape(source: str) -> str:
    if "\\" not in source:
        return source
    text = _ESCAPE.sub(lambda m: chr(int(m[1][1:], 16)) if len(m[1]) == 5 else _ESCAPED.get(m[1], m[1]), source)
    # Java escapes a character beyond the basic plane as two halves.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _collection(opener: str, items: list[Any]) -> Any:
    if opener != "{":
        return frozenset(items) if opener == "#{" else tuple(items)
    if len(items) % 2:
        raise FormatError("one of its maps has a key without a value")
    return Map(zip(items[::2], items[1::2], strict=True))


def _tagged(tag: str, value: Any) -> Any:
    """`#:ns{:k 1}` is short for `{:ns/k 1}`. Every other tag is kept."""
    if not (tag.startswith(":") and isinstance(value, Map)):
        return Tagged(tag, value)
    return Map(
        (Keyword(f"{tag[1:]}/{key.name}") if isinstance(key, Keyword) and "/" not in key.name else key, item)
        for key, item in value.items()
    )

"""What may be stored of a Jepsen run: the fields and shapes that its verdict and its faults need.

Clients and Jepsen's SSH layer quote their settings and commands in any text, so no free text is on these lists.
"""

import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import takewhile
from typing import Any

from acklake.text import edn
from acklake.text.edn import Keyword

WITHHELD = Keyword("withheld")

# The patterns that pass plain lines unparsed are built from these too.
NUMBER = r"(?:[1-9][0-9]{0,17}+|0)"
MESSAGE = rf'(?:"{NUMBER}-{NUMBER}"|{NUMBER})'
FUNCTION = r"[\w?!*/.-]{1,64}+"
ERROR_KIND = r"[a-z]{1,20}+(?:-[a-z]{1,20}+){0,5}+"

_NODE = r"\w[\w.-]{0,252}( \w[\w.-]*)?(:\d{1,5})?|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]+"
_JEPSENS_NODE = r"n\d{1,3}"
_JAVA_CLASS = r"([a-z][a-z0-9_]*\.)+[A-Z][\w$]*"
_WORD_OF_A_NAME = r"(s=|cft=)?[\w(\[\\][\w.,+#()\[\]\\-]*|-?"
_QUANTITY = r"\d{1,9}(\.\d+)?(%|[num]?s|[kmg]?bit)"
_STORE_FILE = r"([\w./-]*/)?jetstream/[\w$./-]+"

# JSON spells a keyword as a string, which could be any text. These are the errors of the NATS test.
_ERRORS = {
    "timeout",
    "no-responders",
    "conn-closed",
    "jetstream-temporarily-unavailable",
    "no-client",
    "not-subscribed",
}
_MICRO_OPS = {"r", "w", "read", "write", "append", "cas"}
_NETWORK_STATES = {"isolated", "shaped", "reliable"}
_OUTCOMES = {"killed", "started", "already-running", "stopped", "paused", "resumed", "removed", "wiped", "flipped"}
_TARGETS = {"one", "minority", "majority", "minority-third", "majorities-ring", "primaries", "all"}
_FAULT_WORDS = {*_NETWORK_STATES, *_OUTCOMES, *_TARGETS, "truncated", "network-healed", "netem", "normal"}
_FAULT_FIELDS = {
    *("node", "file", "probability", "size", "drop", "delta", "period", "duration"),
    *("delay", "loss", "corrupt", "duplicate", "reorder", "rate"),
    *("time", "jitter", "percent", "correlation", "distribution"),
}


def function(value: Any) -> str | None:
    """An op's `:f`. A composed nemesis may give a vector of words."""
    return _name(value, rf"{FUNCTION}|\[(:{FUNCTION} ?){{1,4}}\]")


def process(value: Any) -> str | None:
    return _name(value, r"-?[0-9]{1,18}|[a-z-]{1,20}")


def message(value: Any) -> Any:
    """The test's own `"4-17"` or `17`. Any other is a payload, whose digest counts just as well."""
    text = edn.dumps(value)
    return value if value is None or re.fullmatch(MESSAGE, text) else edn.Tagged("sha256", _sha256(text))


def other_value(value: Any) -> Any:
    """A value of another workload, if it is all numbers and micro-ops."""

    def is_allowed(item: Any) -> bool:
        if isinstance(item, tuple | list | frozenset):
            return all(map(is_allowed, item))
        return item is None or _is_number(item) or edn.name_of(item) in _MICRO_OPS

    return value if is_allowed(value) else WITHHELD


def error(value: Any) -> Any:
    """Its kind, without the rest: `[:no-client "..."]` becomes `[:no-client]`."""
    if value is None:
        return None
    is_vector = isinstance(value, tuple | list) and len(value) > 0
    kind = value[0] if is_vector else value
    if "caught-up" in edn.dumps(value):  # how the older test ends a read
        kind = Keyword("caught-up")
    elif not (edn.name_of(kind) in _ERRORS or (isinstance(kind, Keyword) and re.fullmatch(ERROR_KIND, kind.name))):
        return WITHHELD
    return [kind] if is_vector else kind


def extra(op: dict[str, Any]) -> dict[Keyword, Any] | None:
    """Of an op's further keys: the sequence of an ack, and the classes of an exception."""
    kept: dict[Keyword, Any] = {Keyword("seq"): op["seq"]} if type(op.get("seq")) is int else {}
    causes = edn.fields(op.get("exception")).get("via")
    classes = [edn.fields(cause).get("type") for cause in causes] if isinstance(causes, tuple) else []
    via = [{Keyword("type"): c} for c in classes if isinstance(c, edn.Literal) and re.fullmatch(_JAVA_CLASS, c.text)]
    return kept | ({Keyword("exception"): {Keyword("via"): via}} if via else {}) or None


def fault_value(value: Any, nodes: Collection[str], *, in_field: bool = False) -> Any:
    """A nemesis op's value: its nodes, Jepsen's words for targets and outcomes, and the size of the fault."""
    if isinstance(value, dict):
        kept = edn.Map(
            (key, fault_value(item, nodes, in_field=True))
            for key, item in value.items()
            if edn.name_of(key) in _FAULT_FIELDS or _is_node(edn.name_of(key), nodes)
        )
        return kept if kept or not value else WITHHELD  # an empty map says that no node was hit
    if isinstance(value, tuple | list | frozenset):
        items = tuple(fault_value(item, nodes) for item in value)
        return frozenset(items) if isinstance(value, frozenset) else items
    if isinstance(value, edn.Tagged):
        return fault_value(value.value, nodes)
    name = edn.name_of(value)
    if name is None:
        return value if value is None or (in_field and _is_number(value)) else WITHHELD
    is_known = name in _FAULT_WORDS or name in _FAULT_FIELDS or _is_node(name, nodes)
    return value if is_known or re.fullmatch(f"{_QUANTITY}|{_STORE_FILE}", name) else WITHHELD


def nodes_shown(faults: Iterable[tuple[str | None, Any]]) -> set[str]:
    """From each fault's `:f` and value, the names that stand where only a node can. A bare string may be any word."""
    names = (edn.name_of(name) for f, value in faults for name in _in_a_nodes_place(f or "", value))
    return {name for name in names if name and re.fullmatch(_NODE, name)}


def node_name(text: str) -> str:
    """A host's name. Anything else, such as a URL, keeps its place among the nodes under a made-up one."""
    return text if re.fullmatch(_NODE, text) else f"node-{_sha256(text)[:4]}"


def name_of_test(text: str) -> str:
    """Tests build their names from their options. This ends before the first that is no plain word."""
    words = text.split(" ")
    kept = list(takewhile(re.compile(_WORD_OF_A_NAME).fullmatch, words))
    return text if kept == words else " ".join([*kept, "..."])


def version(text: str | None) -> str | None:
    return text if text and re.fullmatch(r"[\w.+-]{1,40}", text) else None


def _in_a_nodes_place(f: str, value: Any) -> Iterator[Any]:
    if isinstance(value, dict):
        for key, item in value.items():
            if f.endswith("-clock") or item == "" or edn.name_of(item) in _OUTCOMES:
                yield key
    elif isinstance(value, tuple | list | frozenset) and value:
        first, *rest = value
        if edn.name_of(first) in _NETWORK_STATES and rest:
            for node, peers in edn.fields(rest[0]).items():
                yield from (node, *(peers if isinstance(peers, tuple | list | frozenset) else ()))
        elif len(rest) == 1 and edn.name_of(rest[0]) in _OUTCOMES:
            yield first
        yield from (edn.fields(item).get("node") for item in value)


def _is_node(name: str | None, nodes: Collection[str]) -> bool:
    return name is not None and (name in nodes or bool(re.fullmatch(_JEPSENS_NODE, name)))


def _is_number(value: Any) -> bool:
    if isinstance(value, edn.Literal):
        return bool(re.fullmatch(r"-?\d+([./]\d+)?(E-?\d+)?", value.text))
    return isinstance(value, int | float)


def _name(value: Any, shape: str) -> str | None:
    if value is None:
        return None
    name = (edn.name_of(value) or edn.dumps(value)).removeprefix(":")
    return name if re.fullmatch(shape, name) else WITHHELD.name


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()

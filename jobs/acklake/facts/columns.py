"""Typed rows to and from Arrow and JSON. Executors run this, so it needs nothing but pyarrow."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import pyarrow as pa

from acklake.facts.numbers import UNKNOWN

Row = TypeVar("Row", bound=tuple[Any, ...])
Reader = Callable[[Any], Any]


def to_arrow(rows: Sequence[Any], struct: pa.StructType) -> pa.StructArray:
    """Named tuples of one type, matched to the struct's fields by name. Those that they lack are null."""
    columns = dict(zip(rows[0]._fields, zip(*rows, strict=True), strict=True)) if rows else {}
    arrays = [
        pa.array([None if value is UNKNOWN else value for value in columns[field.name]], field.type)
        if field.name in columns
        else pa.nulls(len(rows), field.type)
        for field in struct
    ]
    return pa.StructArray.from_arrays(arrays, fields=list(struct))


def from_arrow(kind: type[Row], structs: pa.StructArray) -> Iterator[Row]:
    columns = (_values(structs.field(name), hint) for name, hint in get_type_hints(kind).items())
    return map(kind, *columns)


def to_json(row: tuple[Any, ...]) -> str:
    """Fields are told by their place, so one that is added at the end, with a default, needs no migration."""
    return json.dumps(row, separators=(",", ":"))


def from_json(kind: type[Row], text: str | bytes) -> Row:
    reader: Any = _reader(kind)
    row: Row = reader(json.loads(text, parse_constant=lambda _: UNKNOWN))
    return row


def _values(array: pa.Array, hint: Any) -> list[Any]:
    if pa.types.is_temporal(array.type):
        array = array.view(pa.int32() if pa.types.is_date32(array.type) else pa.int64())
    values: list[Any] = array.to_pylist()
    if get_origin(hint) is tuple:
        item = get_args(hint)[0]
        return [tuple(item(**fields) for fields in items or ()) for items in values]
    return [UNKNOWN if value is None else value for value in values] if hint in (int, float) else values


@cache
def _reader(hint: Any) -> Reader | None:
    """What makes the type of JSON's lists. None where JSON gives it as it is."""
    if get_origin(hint) is tuple:
        item = _reader(get_args(hint)[0])
        return (lambda values: tuple(map(item, values))) if item else tuple
    if hasattr(hint, "_fields"):
        readers = [_reader(field) for field in get_type_hints(hint).values()]
        if not any(readers):
            return lambda values: hint(*values)
        return lambda values: hint(*[read(v) if read else v for read, v in zip(readers, values, strict=False)])
    inner = _reader(get_args(hint)[0]) if get_args(hint) else None  # `X | None`
    return (lambda value: None if value is None else inner(value)) if inner else None

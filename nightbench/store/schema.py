"""The Arrow schema of each record, from its declared fields and never from the data."""

import dataclasses
import functools
import types
from datetime import datetime
from enum import Enum
from typing import Any, get_args, get_origin, get_type_hints

import pyarrow as pa

FORMAT_KEY = b"nightbench.format"
FORMAT_VERSION = 2

_SCALARS = {
    str: pa.string(),
    int: pa.int64(),
    float: pa.float64(),
    bool: pa.bool_(),
    datetime: pa.timestamp("us", "UTC"),
}

# The columns that people look for first.
_LEADING = (
    *("run_id", "started_at", "device", "kernel", "config", "mode", "impl", "role", "status"),
    *("time_us", "baseline", "ratio", "ratio_low", "ratio_high", "runs", "verdict"),
)


@functools.cache
def schema_of(kind: type) -> pa.Schema:
    fields = sorted(
        _fields(kind), key=lambda f: _LEADING.index(f.name) if f.name in _LEADING else len(_LEADING)
    )
    return pa.schema(fields, metadata={FORMAT_KEY: str(FORMAT_VERSION)})


def _fields(kind: type) -> list[pa.Field]:
    hints = get_type_hints(kind)
    return [pa.field(field.name, _arrow_type(hints[field.name])) for field in dataclasses.fields(kind)]


def _arrow_type(hint: Any) -> pa.DataType:
    if isinstance(hint, types.UnionType):
        return _arrow_type(get_args(hint)[0])
    if get_origin(hint) is list:
        return pa.list_(_arrow_type(get_args(hint)[0]))
    if get_origin(hint) is dict:
        return pa.map_(*map(_arrow_type, get_args(hint)))
    if issubclass(hint, Enum):
        return pa.string()
    return _SCALARS[hint] if hint in _SCALARS else pa.struct(_fields(hint))

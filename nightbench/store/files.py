"""Records as Parquet files. One that cannot be read is left out, with a warning."""

import functools
import secrets
import time
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter, ValidationError

from .places import Folder
from .schema import FORMAT_KEY, FORMAT_VERSION, schema_of

_Record = TypeVar("_Record")


class UnreadableFile(UserWarning):
    """A stored file was left out. The rest of the history still loads."""


class Files:
    def __init__(self, place: Folder) -> None:
        self._place = place

    def names(self, folder: str) -> list[str]:
        return [f"{folder}/{name}" for name in self._place.names(folder) if name.endswith(".parquet")]

    def write_once(self, name: str, kind: type, records: Sequence[Any]) -> None:
        if not self._place.file(name):
            self.write(name, kind, records)

    def write(self, name: str, kind: type, records: Sequence[Any]) -> None:
        table = pa.Table.from_pylist([asdict(record) for record in records], schema_of(kind))
        output = pa.BufferOutputStream()
        pq.write_table(table, output, compression="zstd", write_page_checksum=True)
        self._place.write(name, output.getvalue().to_pybytes())

    def read(self, names: Sequence[str], kind: type[_Record]) -> list[_Record]:
        records: list[_Record] = []
        adapter = _adapter(kind)  # type: ignore[arg-type]
        for name in names:
            try:
                records += [
                    adapter.validate_python(line)
                    for line in self.table(name, kind).to_pylist(maps_as_pydicts="strict")
                ]
            except ValidationError as error:
                first = error.errors()[0]
                field = ".".join(map(str, first["loc"]))
                self._leave_out(name, f"it is damaged, or another version wrote it ({field}: {first['msg']})")
        return records

    def table(self, name: str, kind: type, columns: Sequence[str] | None = None) -> pa.Table:
        try:
            return _read(self._place.file(name), columns)
        except (OSError, ValueError, pa.ArrowException) as error:
            self._leave_out(name, str(error))
            return schema_of(kind).empty_table()

    def _leave_out(self, name: str, why: str) -> None:
        self._place.drop_copy(name)  # It may be restored.
        left_out = f"{self._place.shown}/{name} is left out, until it is restored or deleted: {why}"
        warnings.warn(left_out, UnreadableFile, stacklevel=1)


def new_name() -> str:
    """Sorts by time."""
    return f"{time.time_ns()}-{secrets.token_hex(3)}.parquet"


def _read(file: Path | None, columns: Sequence[str] | None) -> pa.Table:
    if file is None:
        raise ValueError("it is missing")
    with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
        table = parquet.read(columns)
    version = int((table.schema.metadata or {}).get(FORMAT_KEY, 0))
    if not version:
        raise ValueError("nightbench did not write it")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"it has format {version}, and this nightbench reads up to {FORMAT_VERSION}; upgrade"
        )
    return table


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)

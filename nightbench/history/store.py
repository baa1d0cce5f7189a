"""A folder of Parquet files, each written once and atomically.

attempts/RUN/*.parquet   raw samples, a file for each kernel and round
rows/RUN.parquet         what `load_results` gives
runs/RUN.parquet         the run itself; written last, so that it marks the run as finished
"""

import functools
import os
import secrets
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import TypeAdapter

from ..errors import NightbenchError
from ..records import Attempt, Result, Run
from .schema import FORMAT_KEY, FORMAT_VERSION, schema_of

_Record = TypeVar("_Record")


class UnreadableFile(UserWarning):
    """A stored file was left out. The rest of the history still loads."""


def new_run_id(started_at: datetime) -> str:
    """Sorts by time, and differs between hosts that start together."""
    return f"{started_at:%Y%m%dT%H%M%SZ}-{secrets.token_hex(3)}"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def require_writable(self) -> None:
        """Find out before a night's measuring, not after it."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise NightbenchError(f"cannot store results in {self.folder}: {error.strerror}") from None
        if not os.access(self.folder, os.W_OK):
            raise NightbenchError(f"cannot store results in {self.folder}: it is not writable")

    def add_attempts(self, run_id: str, attempts: Sequence[Attempt]) -> None:
        folder = self.folder / "attempts" / run_id
        _write(folder / f"{len(_files(folder)):04d}-{secrets.token_hex(3)}.parquet", Attempt, attempts)

    def finish(self, run: Run, results: Sequence[Result]) -> None:
        _write(self.folder / "rows" / f"{run.run_id}.parquet", Result, results)
        _write(self.folder / "runs" / f"{run.run_id}.parquet", Run, [run])

    def runs(self) -> list[Run]:
        """The finished runs, oldest first."""
        found = [run for file in _files(self.folder / "runs") for run in _records(file, Run)]
        return sorted(found, key=lambda run: run.started_at)

    def run(self, run_id: str) -> Run | None:
        file = self.folder / "runs" / f"{run_id}.parquet"
        return next(iter(_records(file, Run)), None) if file.exists() else None

    def latest_run(self) -> Run:
        """The last one that is no trial."""
        if runs := [run for run in self.runs() if not run.trial]:
            return runs[-1]
        raise NightbenchError(
            f"{self.folder} holds no finished run, trials aside; `nightbench run` makes one"
        )

    def results(self, run_id: str) -> list[Result]:
        return _records(self.folder / "rows" / f"{run_id}.parquet", Result)

    def attempts(self, run_id: str) -> list[Attempt]:
        return [
            record for file in _files(self.folder / "attempts" / run_id) for record in _records(file, Attempt)
        ]

    def result_tables(self) -> Iterator[pa.Table]:
        return (_table(file, Result) for file in _files(self.folder / "rows"))

    def attempt_tables(self, run_id: str | None) -> Iterator[pa.Table]:
        folders = [
            folder for folder in sorted(self.folder.glob("attempts/*")) if run_id in (None, folder.name)
        ]
        return (_table(file, Attempt) for folder in folders for file in _files(folder))


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.parquet"))


def _write(file: Path, kind: type, records: Sequence[Any]) -> None:
    table = pa.Table.from_pylist([asdict(record) for record in records], schema_of(kind))
    partial = file.with_name(f".{file.name}.{secrets.token_hex(3)}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as output:
                pq.write_table(table, output, compression="zstd", write_page_checksum=True)
                output.flush()
                os.fsync(output.fileno())
            partial.rename(file)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise NightbenchError(f"cannot write {file}: {error.strerror or error}") from None


def _table(file: Path, kind: type) -> pa.Table:
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
            table = parquet.read()
        version = int((table.schema.metadata or {}).get(FORMAT_KEY, 0))
        if not version:
            raise ValueError("nightbench did not write it")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"it has format {version}, and this nightbench reads up to {FORMAT_VERSION}; upgrade"
            )
    except (OSError, ValueError, pa.ArrowException) as error:
        warnings.warn(
            f"{file} is left out, until it is restored or deleted: {error}", UnreadableFile, stacklevel=1
        )
        return schema_of(kind).empty_table()
    return table


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _records(file: Path, kind: type[_Record]) -> list[_Record]:
    return [_adapter(kind).validate_python(line) for line in _table(file, kind).to_pylist()]  # type: ignore[arg-type]

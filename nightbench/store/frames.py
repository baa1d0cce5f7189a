"""Stored results as DataFrames."""

from collections.abc import Iterable
from os import PathLike, fspath

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import UsageError
from ..records import Attempt, Result
from .schema import schema_of
from .store import Store


def results_frame(path: str | PathLike[str]) -> pd.DataFrame:
    store = _store(path)
    table = _joined(Result, store.result_tables())
    table = table.set_column(
        table.schema.get_field_index("sequence"), "sequence", table["sequence"].fill_null(0)
    )
    frame = _frame(table.sort_by([("sequence", "ascending"), ("started_at", "ascending")]))
    return frame.assign(forgotten=frame["run_id"].map(store.forgotten()))


def attempts_frame(path: str | PathLike[str], run_id: str | None) -> pd.DataFrame:
    store = _store(path)
    if run_id and run_id not in store.attempted_run_ids():
        store.named_run(run_id)  # A mistyped id must not pass for a run that measured nothing.
    attempts = _joined(Attempt, store.attempt_tables(run_id))
    nested = attempts["measurements"].combine_chunks()
    table = attempts.drop_columns("measurements").take(pc.list_parent_indices(nested))
    for field, column in zip(nested.type.value_type, nested.flatten().flatten(), strict=True):
        table = table.append_column(field, column)
    return _frame(table)


def _store(path: str | PathLike[str]) -> Store:
    store = Store(fspath(path))
    if not store.exists():
        raise UsageError(f"{store} is not a folder of results")
    return store


def _joined(kind: type, tables: Iterable[pa.Table]) -> pa.Table:
    # Columns that a file's release did not have yet come out as nulls.
    return pa.concat_tables([schema_of(kind).empty_table(), *tables], promote_options="permissive")


def _frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas()
    return frame

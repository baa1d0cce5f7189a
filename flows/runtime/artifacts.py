"""What Prefect's UI shows of a run. None of it is worth losing the run for."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import cast
from uuid import UUID

import httpx
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact

from nightbench.records import Run
from nightbench.report.names import page_name

log = logging.getLogger(__name__)


class Progress:
    def __init__(self, rows: int) -> None:
        self._rows, self._done, self._lock = rows, 0, threading.Lock()
        self._id: UUID | None = None
        with _unless_prefect_is_down():
            self._id = cast(UUID, create_progress_artifact(0 if rows else 100, description=f"{rows} rows"))

    def advance(self, rows: int) -> None:
        with self._lock, _unless_prefect_is_down():
            self._done += rows
            # Forgotten until the call succeeds, since each try at a dead server takes a minute.
            artifact, self._id = self._id, None
            if artifact:
                update_progress_artifact(artifact, 100 * self._done / self._rows)
                self._id = artifact


def show_pages(pages: Sequence[Path], runs: Sequence[Run]) -> None:
    with _unless_prefect_is_down():
        for page in pages:
            if page.name in {page_name(run.device) for run in runs}:
                key = f"{'trial' if runs[0].trial else 'baseline'}-{page.stem}"
                create_markdown_artifact(page.read_text(encoding="utf-8"), key=key)


def show_markdown(text: str, key: str) -> None:
    with _unless_prefect_is_down():
        create_markdown_artifact(text, key=key)


@contextlib.contextmanager
def _unless_prefect_is_down() -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        log.warning("Prefect did not take an artifact: %s", type(error).__name__)

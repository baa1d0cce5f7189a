"""What a store holds, and where. Its files are Parquet, each written once and atomically.

open/RUN/*.parquet       what a run, or each shard of it, set out to do; gone once the run is delivered
open/RUN/rematches/      what its rematches and searches have found so far
attempts/RUN/*.parquet   raw samples, a file for each row, until the run finishes
attempts/RUN.parquet     the same in one file, afterwards
rows/RUN.parquet         what `load_results` gives
runs/RUN.parquet         the run itself, which marks it as finished
decisions/*.parquet      each `accept` and `forget`
ledgers/*.parquet        history in brief, which can be built again from the last three
outbox/*.parquet         messages that somebody has yet to take
"""

import itertools
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa

from ..errors import NightbenchError, UsageError
from ..records import Attempt, Decision, Message, Rematch, Result, Run, RunManifest
from . import format1
from .files import Files, new_name
from .ledger import Ledger
from .places import place_at

RUN_ID = r"^\d{8}T\d{6}Z-[0-9a-f]{6}$"
_FOLDERS = {"open", "attempts", "rows", "ledgers", "runs", "decisions", "outbox", "pages"}
_OPEN_FOR, _LATER_RUNS = timedelta(days=14), 3
_LEDGER_PREFIX, _LEDGERS_KEPT = "ledgers/history-", 3


def new_run_id(started_at: datetime, digest: str = "") -> str:
    """Sorts by time. Without a digest of the run's contents, it differs between hosts that start together."""
    return f"{started_at:%Y%m%dT%H%M%SZ}-{digest[:6] or secrets.token_hex(3)}"


class Store:
    def __init__(self, location: Path | str) -> None:
        self.place = place_at(location)
        self._files = Files(self.place)
        self.folder = self.place.folder  # on this machine; pages are rendered under it
        self._written: dict[str, list[Attempt]] = {}  # A run asks for its attempts several times.

    def __str__(self) -> str:
        return self.place.shown

    def exists(self) -> bool:
        """A store may be empty, but a folder of other things is none."""
        if not self.place.exists():
            return False
        held = self.place.names("")
        return not held or not _FOLDERS.isdisjoint(held)

    def begin(self, manifest: RunManifest) -> None:
        self._files.write(f"open/{manifest.run.run_id}/{new_name()}", RunManifest, [manifest])

    def add_attempts(self, run_id: str, attempts: Sequence[Attempt]) -> None:
        name = f"attempts/{run_id}/{new_name()}"
        self._files.write(name, Attempt, attempts)
        self._written[name] = list(attempts)

    def finish(self, run: Run, results: Sequence[Result]) -> None:
        """After a kill part of the way through, calling it again writes what is missing."""
        self._files.write_once(f"attempts/{run.run_id}.parquet", Attempt, self.attempts(run.run_id))
        self._files.write_once(f"rows/{run.run_id}.parquet", Result, results)
        self._files.write_once(f"runs/{run.run_id}.parquet", Run, [run])

    def add_rematch(self, run_id: str, rematch: Rematch) -> None:
        self._files.write(f"open/{run_id}/rematches/{new_name()}", Rematch, [rematch])

    def rematches(self, run_id: str) -> list[Rematch]:
        """One that has been bisected comes after its earlier self."""
        found = self._files.read(self._files.names(f"open/{run_id}/rematches"), Rematch)
        return sorted(found, key=lambda rematch: bool(rematch.bisect_note))

    def add_decision(self, decision: Decision) -> None:
        self._files.write(f"decisions/{new_name()}", Decision, [decision])

    def add_message(self, message: Message) -> None:
        # A run that is resumed replaces the message that it left.
        for name, older in self.messages().items():
            if message.run_ids and older.run_ids == message.run_ids and not message.delivered:
                self.remove_message(name)
        self._files.write(f"outbox/{new_name()}", Message, [message])

    def messages(self) -> dict[str, Message]:
        return {
            name: message
            for name in self._files.names("outbox")
            for message in self._files.read([name], Message)
        }

    def remove_message(self, name: str) -> None:
        self.place.remove(name)

    def add_ledger(self, ledger: Ledger) -> None:
        older = self._ledger_names()
        number = int(older[-1].removeprefix(_LEDGER_PREFIX).partition("-")[0]) + 1 if older else 1
        self._files.write(f"{_LEDGER_PREFIX}{number:09d}-{secrets.token_hex(3)}.parquet", Ledger, [ledger])
        for name in older[: 1 - _LEDGERS_KEPT]:
            self.place.remove(name)

    def latest_ledger(self) -> Ledger | None:
        readable = (
            ledger for name in reversed(self._ledger_names()) for ledger in self._files.read([name], Ledger)
        )
        return next(readable, None)

    def state(self) -> tuple[str, ...]:
        """The files of the finished runs and of the decisions."""
        accepts = (name for name in self._files.names("ledgers") if name.endswith(format1.ACCEPT_SUFFIX))
        return (*self._files.names("runs"), *self._files.names("decisions"), *accepts)

    def events(self, names: Iterable[str]) -> dict[str, Run | Decision]:
        """What those files hold."""
        return {name: event for name in names for event in self._event(name)}

    def forgotten(self) -> dict[str, str]:
        """The reason for each run that was taken out of history."""
        decisions = self._files.read(self._files.names("decisions"), Decision)
        return {decision.forgotten: decision.reason for decision in decisions if decision.forgotten}

    def id_for(self, started_at: datetime, digest: str) -> str:
        """The run id of an import or a backfill. Repeating one gives the same, until it is forgotten."""
        ids = (new_run_id(started_at + timedelta(seconds=later), digest) for later in itertools.count())
        return next(itertools.filterfalse(self.forgotten().__contains__, ids))

    def close(self, run_id: str) -> None:
        """Delete what a finished run needed only in order to be resumed."""
        self.place.remove_folder(f"attempts/{run_id}")
        self.place.remove_folder(f"open/{run_id}")

    def close_abandoned(self) -> None:
        """Close the unfinished runs that are weeks old, and that several later runs have passed."""
        before, finished = new_run_id(datetime.now(UTC) - _OPEN_FOR), self.finished_run_ids()
        for run_id in self.open_run_ids():
            if run_id < before and sum(other > run_id for other in finished) >= _LATER_RUNS:
                if attempts := self.attempts(run_id):  # Their samples are kept.
                    self._files.write_once(f"attempts/{run_id}.parquet", Attempt, attempts)
                for name, message in self.messages().items():
                    if run_id in message.run_ids and not set(message.run_ids) & set(finished):
                        self.remove_message(name)
                self.close(run_id)

    def finished_run_ids(self) -> list[str]:
        """Forgotten ones included."""
        return [Path(name).stem for name in self._files.names("runs")]

    def open_run_ids(self) -> list[str]:
        return self.place.names("open")

    def attempted_run_ids(self) -> list[str]:
        """The runs that have attempts, finished or not."""
        return sorted({name.removesuffix(".parquet") for name in self.place.names("attempts")})

    def manifests(self, run_id: str) -> list[RunManifest]:
        """A run's manifests, oldest first."""
        found = self._files.read(self._files.names(f"open/{run_id}"), RunManifest)
        return sorted(found, key=lambda manifest: bool(manifest.fingerprint))

    def runs(self) -> list[Run]:
        """The finished runs in the order in which they happened, without those that were forgotten."""
        runs, forgotten = self._files.read(self._files.names("runs"), Run), self.forgotten()
        return sorted((run for run in runs if run.run_id not in forgotten), key=lambda run: run.position)

    def run(self, run_id: str) -> Run | None:
        name = f"runs/{run_id}.parquet"
        return next(iter(self._files.read([name], Run)), None) if self.place.file(name) else None

    def named_run(self, run_id: str) -> Run:
        """The run that a user asks for. An unknown id is a usage error."""
        stored = self.finished_run_ids()
        if run_id in stored and (run := self.run(run_id)):
            return run
        latest = f"the latest are {', '.join(stored[-3:])}" if stored else "it holds none"
        raise UsageError(f"no run {run_id!r} in {self}; {latest}")

    def latest_run(self) -> Run:
        """The last finished run that is not a trial."""
        for run in reversed(self.runs()):
            if not run.trial:
                return run
        if not self.place.exists():
            raise NightbenchError(f"{self} does not exist; check store.path, or start with `nightbench run`")
        raise NightbenchError(f"{self} holds no finished run, trials aside; `nightbench run` makes one")

    def run_to_publish(self) -> Run | None:
        """The latest run, or None if all are forgotten, since their pages must still be taken down."""
        if self.forgotten() and all(run.trial for run in self.runs()):
            return None
        return self.latest_run()

    def results(self, run_id: str) -> list[Result]:
        return self._files.read([f"rows/{run_id}.parquet"], Result)

    def attempts(self, run_id: str) -> list[Attempt]:
        files = (
            self._written.get(name) or self._files.read([name], Attempt)
            for name in self._attempt_files(run_id)
        )
        return [attempt for attempts in files for attempt in attempts]

    def result_table(self, run_id: str, columns: Sequence[str]) -> pa.Table:
        return self._files.table(f"rows/{run_id}.parquet", Result, columns)

    def result_tables(self) -> Iterator[pa.Table]:
        return (self._files.table(name, Result) for name in self._files.names("rows"))

    def run_stamps(self) -> dict[str, list[tuple[int, int]]]:
        """For each finished run, forgotten ones aside, a value that changes with its files."""
        ids = set(self.finished_run_ids()) - self.forgotten().keys()
        stamps: dict[str, list[tuple[int, int]]] = {id: [] for id in sorted(ids) if re.match(RUN_ID, id)}
        for name in (*self._files.names("runs"), *self._files.names("rows")):
            if Path(name).stem in stamps and (file := self.place.file(name)):
                stamps[file.stem].append((file.stat().st_size, file.stat().st_mtime_ns))
        return stamps

    def attempt_tables(self, run_id: str | None) -> Iterator[pa.Table]:
        wanted = (each for each in self.attempted_run_ids() if run_id in (None, each))
        names = (name for each in wanted for name in self._attempt_files(each))
        return (self._files.table(name, Attempt) for name in names)

    def _ledger_names(self) -> list[str]:
        return [name for name in self._files.names("ledgers") if name.startswith(_LEDGER_PREFIX)]

    def _event(self, name: str) -> Sequence[Run | Decision]:
        if name.endswith(format1.ACCEPT_SUFFIX):
            return [ledger.decision(self.runs()) for ledger in self._files.read([name], format1.AcceptLedger)]
        return (
            self._files.read([name], Run) if name.startswith("runs/") else self._files.read([name], Decision)
        )

    def _attempt_files(self, run_id: str) -> list[str]:
        whole = f"attempts/{run_id}.parquet"
        return [whole] if self.place.file(whole) else self._files.names(f"attempts/{run_id}")

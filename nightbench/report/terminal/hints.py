"""What `bench` adds to its results while a kernel is being edited."""

import contextlib
import json
import math
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from ...analysis.history import renamed, track_for, tracks_of
from ...analysis.observations import Observation, observations
from ...config import Config
from ...errors import NightbenchError
from ...inputs_hash import same_inputs
from ...local import home
from ...records import Result, Role, Run, Status
from ...store.ledger import Ledger
from ...store.store import Store
from ...words import counted
from ..cells import Column
from .grid import grid


def all_skipped(run: Run, results: Sequence[Result]) -> str | None:
    """One line, if every candidate was skipped for the same reason."""
    ours = [result for result in results if result.role == Role.CANDIDATE]
    reasons = {result.reason for result in ours}
    others_fine = all(result.status in (Status.OK, Status.SKIPPED) for result in results)
    if run.problems or len(reasons) != 1 or not others_fine or any(r.status != Status.SKIPPED for r in ours):
        return None
    return f"Nothing was timed. {counted(len({r.key for r in ours}), 'row')} skipped: {reasons.pop()}"


class Hints:
    """Each candidate's time against the last `bench` and the last night. Making one counts as a `bench`."""

    def __init__(self, config: Config, run: Run, results: Sequence[Result]) -> None:
        self._seen = list(observations(run, results))
        # Outside a config, a name such as "softmax" means something only within its repo.
        place = config.file or [source.name for source in run.sources]
        file = home.folder("bench") / f"{home.key(place, run.device)}.json"
        self._since = {"last bench": self._since_bench(file), "last night": self._since_night(config, run)}

    def show(self, console: Console) -> None:
        rows = [place for place in range(len(self._seen)) if any(c[place] for c in self._since.values())]
        if not rows:
            return
        results = [self._seen[place].result for place in rows]
        names = [
            Column(name, [getattr(result, name) for result in results], numeric=False)
            for name in ("kernel", "config", "mode", "impl")
        ]
        changes = [Column(title, [c[place] for place in rows]) for title, c in self._since.items() if any(c)]
        console.print("\nThe change in time, as a hint. `nightbench compare` gives a verdict.", style="bold")
        console.print(grid([*names, *changes]))

    def _since_bench(self, file: Path) -> list[str]:
        last: dict[str, tuple[float, str | None]] = {}
        with contextlib.suppress(OSError, ValueError):  # It is only a cache.
            last = json.loads(file.read_text())
        cells = []
        for seen in self._seen:
            name, inputs = json.dumps(seen.track_key), seen.result.inputs_hash
            cells.append(
                _change(seen, last[name][0]) if name in last and same_inputs(last[name][1], inputs) else ""
            )
            last[name] = seen.sample.times[seen.result.impl], inputs
        with contextlib.suppress(OSError):
            file.write_text(json.dumps(last))
        return cells

    def _since_night(self, config: Config, run: Run) -> list[str]:
        ledger = None
        with contextlib.suppress(NightbenchError, OSError):
            if isinstance(folder := config.store_location, Path):  # No edit waits for a bucket.
                ledger = Store(folder).latest_ledger()
        tracks = tracks_of(renamed((ledger or Ledger()).history(run.device), run))
        found = ((seen, track_for(tracks, seen)) for seen in self._seen)
        return [_change(seen, track.last.times[track.impl]) if track else "" for seen, track in found]


def _change(seen: Observation, log_before: float) -> str:
    return f"{math.expm1(seen.sample.times[seen.result.impl] - log_before):+.1%}"

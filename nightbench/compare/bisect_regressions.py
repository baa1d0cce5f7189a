"""Bisects a night's proven regressions, worst first, for as long as the budget lasts."""

import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..analysis.night import Suspect
from ..errors import NightbenchError
from ..records import TIME, Rematch
from ..runner.leased import LeasedDevices
from ..runner.worker import Stopped
from .bisect import also_blamed, blame
from .commit_search import briefly
from .rematch import pins_at
from .results import Blame

log = logging.getLogger(__name__)


def bisect_regressions(devices: LeasedDevices, proven: Mapping[Suspect, Rematch]) -> Iterator[Rematch]:
    """Each rematch again, with what its search found."""
    config = devices.workspace.config
    left = sorted(proven, key=lambda move: (move.metric != TIME, -proven[move].loss))
    deadline = time.monotonic() + config.bisect.budget_s
    why_not = f"the budget of {config.bisect.budget_s:g} s was spent"
    try:
        while left and time.monotonic() < deadline:
            metric = left[0].metric
            first, *others = (move.track for move in left if move.metric == metric)
            log.info("bisecting %s %s %s", *first.key)
            ends = pins_at(devices, first.good), pins_at(devices, ())
            found = blame(devices, *ends, first.key, first.impl, deadline, metric)
            yield _blamed(proven[left.pop(0)], found)
            alike = also_blamed(
                devices, found, [(track.key, track.impl) for track in others], deadline, metric
            )
            for move in [m for m in left if m.metric == metric and (m.track.key, m.track.impl) in alike]:
                left.remove(move)
                yield _blamed(proven[move], alike[move.track.key, move.track.impl])
    except Stopped:
        raise
    except (NightbenchError, OSError) as error:  # The night's results matter more.
        why_not = briefly(error, config)
    yield from (_blamed(proven[move], Blame(f"It was not bisected: {why_not}.")) for move in left)


def _blamed(rematch: Rematch, found: Blame) -> Rematch:
    subject = f'"{found.subject}". ' if found.sha else ""
    return replace(rematch, first_bad=found.sha, first_bad_repo=found.repo, bisect_note=subject + found.note)

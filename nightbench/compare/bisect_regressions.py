"""Bisects a night's new regressions, worst first, for as long as the budget lasts."""

import logging
import time
from collections.abc import Sequence

from ..analysis.night import Night
from ..analysis.verdicts import show_blame
from ..errors import NightbenchError
from ..records import Result, Track
from ..runner.leased import LeasedDevices
from ..runner.worker import Stopped
from ..runner.workspace import publishable
from .bisect import also_blamed, blame
from .results import Blame

log = logging.getLogger(__name__)


def bisect_regressions(devices: LeasedDevices, night: Night) -> None:
    """Write what is found into the results, and into the tracks that keep it listed."""
    config = devices.workspace.config
    pending = sorted(night.newly_regressed, key=lambda pair: pair[0].drift or 0)
    deadline = time.monotonic() + config.bisect.budget_s
    why_not = f"the budget of {config.bisect.budget_s:g} s was spent"
    try:
        while pending and time.monotonic() < deadline:
            pending = _explain_first(devices, night, pending, deadline)
    except Stopped:
        raise
    except (NightbenchError, OSError) as error:  # The night's results matter more.
        why_not = publishable(str(error), config)
    for result, track in pending:
        _note(result, track, Blame(f"It was not bisected: {why_not}."))


def _explain_first(
    devices: LeasedDevices, night: Night, pending: Sequence[tuple[Result, Track]], deadline: float
) -> list[tuple[Result, Track]]:
    """Give back those that its commit does not explain too."""
    (first, its_track), *others = pending
    log.info("bisecting %s %s %s", *first.key)
    good, bad = (
        {source.name: source.sha for source in sources if source.sha}
        for sources in (night.history.tracks[its_track.track_key].good, night.run.sources)
    )
    found = blame(devices, good, bad, first.key, first.impl, deadline)
    _note(first, its_track, found)
    alike = also_blamed(devices, found, [(result.key, result.impl) for result, _ in others], deadline)
    for result, track in others:
        if (result.key, result.impl) in alike:
            _note(result, track, alike[result.key, result.impl])
    return [(result, track) for result, track in others if (result.key, result.impl) not in alike]


def _note(result: Result, track: Track, found: Blame) -> None:
    assert track.regression
    subject = f'"{found.subject}". ' if found.sha else ""
    track.regression.first_bad, track.regression.first_bad_repo = found.sha, found.repo
    track.regression.bisect_note = subject + found.note
    show_blame(result, track.regression)

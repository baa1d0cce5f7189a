"""Reads the one thing that format 1 kept only in its ledgers: what `accept` decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from ..records import Accepted, Decision, Row, Run, part

ACCEPT_SUFFIX = ".accepted.parquet"


@dataclass(kw_only=True)
class AcceptedTrack(Row):
    impl: str
    accepted_at: datetime | None
    accepted_because: str | None
    accepted_start: datetime | None  # of the run that was accepted


@dataclass(kw_only=True)
class AcceptLedger:
    device: str
    at: datetime
    tracks: list[AcceptedTrack]

    def decision(self, runs: Sequence[Run]) -> Decision:
        started = {run.started_at: run.run_id for run in runs if run.device == self.device}
        tracks = [track for track in self.tracks if track.accepted_at == self.at]
        rows = [
            Accepted(**part(track, Row), impl=track.impl, run_id=started.get(track.accepted_start or self.at))
            for track in tracks
        ]
        reason = next((track.accepted_because or "" for track in tracks), "")
        return Decision(device=self.device, at=self.at, reason=reason, accepted=rows)

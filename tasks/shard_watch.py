"""Follows a shard's flow run through Prefect's API, for the task that waits for a fleet's hosts."""

import contextlib
import logging
import re
import time
from datetime import datetime

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling

from nightbench.config import Fleet
from nightbench.store.gathering import Shard

log = logging.getLogger(__name__)

_RAISED = "Flow run encountered an exception: "


class ShardWatch:
    """A dead host's run stays Running for ever, so its worker's polls are followed too."""

    def __init__(self, client: SyncPrefectClient, shard: Shard, limits: Fleet) -> None:
        self._client, self._shard, self._limits = client, shard, limits
        self._began = self._heard = time.monotonic()
        self._last_poll: datetime | None = None

    def is_over(self) -> bool:
        """Whether the shard has ended or is given up. If it failed, it is left with the reason."""
        try:
            if (state := self._state()).is_final():
                self._shard.refused = (state.message or "").startswith(f"{_RAISED}UsageError")
                return self._end(_failure(state))
        except ObjectNotFound:
            return self._end("had its flow run deleted")
        except httpx.HTTPError:
            self._heard = time.monotonic()  # While the server is away, the hosts measure on unheard.
        if time.monotonic() - self._heard > self._limits.offline_s:
            return self._end(f"had no worker for {self._limits.offline_s:g} s")
        if time.monotonic() - self._began > self._limits.timeout_s:
            return self._end(f"did not finish within {self._limits.timeout_s:g} s")
        return False

    def _end(self, failure: str | None) -> bool:
        self._shard.failure = failure
        if failure:
            log.warning("%s", self._shard.problem)
            self.cancel()
        return True

    def cancel(self) -> None:
        with contextlib.suppress(httpx.HTTPError, ObjectNotFound):
            flow_run = self._client.read_flow_run(self._shard.flow_run_id)
            if flow_run.state and not flow_run.state.is_final():
                unclaimed = flow_run.state.is_scheduled()  # No worker would confirm it.
                self._client.set_flow_run_state(flow_run.id, Cancelled() if unclaimed else Cancelling())

    def _state(self) -> State:
        flow_run = self._client.read_flow_run(self._shard.flow_run_id)
        assert flow_run.state and flow_run.work_queue_id
        queue = self._client.read_work_queue(flow_run.work_queue_id)
        held_back = queue.is_paused and flow_run.state.is_scheduled()
        if queue.last_polled != self._last_poll and not held_back:  # Our clock need not be the server's.
            self._last_poll, self._heard = queue.last_polled, time.monotonic()
        return flow_run.state


def _failure(state: State) -> str | None:
    cause = re.sub(f"^{_RAISED}(NightbenchError: |UsageError: )?", "", state.message or "no reason was given")
    return None if state.is_completed() else f"ended as {state.name}: {cause}"

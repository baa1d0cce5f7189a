"""Starts a shard's flow run, follows it through Prefect's API, and starts it again if its process dies."""

import contextlib
import logging
import re
import time
from datetime import datetime
from typing import Any, cast
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling, Crashed

from nightbench.config.tables import Fleet
from nightbench.errors import NightbenchError
from nightbench.store.gathering import Shard

log = logging.getLogger(__name__)

HEARTBEAT_LABEL = "nightbench.heartbeat"
_SHARD_DEPLOYMENT = "nightbench-shard/shard"
_RAISED = "Flow run encountered an exception: "
_MOST_RESTARTS = 3
_LONGEST_START_S = 300  # from when a worker takes a shard to its first heartbeat


def silence_s(limits: Fleet) -> float:
    """How long a running shard may go without a heartbeat."""
    return min(limits.offline_s, 60)


def start_shard(queue: str, parameters: dict[str, Any]) -> UUID:
    name = f"{parameters['run_id']} on {queue}"
    try:
        flow_run = run_deployment(
            _SHARD_DEPLOYMENT, parameters=parameters, flow_run_name=name, work_queue_name=queue, timeout=0
        )
    except ObjectNotFound:
        raise NightbenchError(f"Prefect has no deployment {_SHARD_DEPLOYMENT}; deploy prefect.yaml") from None
    return cast(FlowRun, flow_run).id


class ShardWatch:
    """A dead host's run stays Running for ever, so its heartbeat and its worker's polls are followed too."""

    def __init__(self, client: SyncPrefectClient, shard: Shard, limits: Fleet) -> None:
        self._client, self._shard, self._limits = client, shard, limits
        self._began = self._heard = self._alive = time.monotonic()
        self._last_sign: object = None
        self._restarts = 0
        self._last_poll: datetime | None = None

    def is_over(self) -> bool:
        """Whether the shard has ended or is given up. If it failed, it is left with the reason."""
        try:
            flow_run, state = self._read()
            if self._died(state) and self._restarts < _MOST_RESTARTS:
                self._start_again(flow_run)
            elif state.is_final():
                self._shard.refused = (state.message or "").startswith(f"{_RAISED}UsageError")
                return self._end(_failure(state))
        except ObjectNotFound:
            return self._end("had its flow run deleted")
        except httpx.HTTPError:
            self._heard = self._alive = time.monotonic()  # While the server is away, the hosts measure on.
        if time.monotonic() - self._heard > self._limits.offline_s:
            return self._end(f"had no worker for {self._limits.offline_s:g} s")
        if time.monotonic() - self._began > self._limits.timeout_s:
            return self._end(f"did not finish within {self._limits.timeout_s:g} s")
        return False

    def _died(self, state: State) -> bool:
        """Whether it crashed, or has been silent while its queue has a worker: one that has restarted."""
        allowed_s = silence_s(self._limits) if state.is_running() else _LONGEST_START_S
        taken = state.is_running() or state.is_pending()
        return state.is_crashed() or (taken and self._heard - self._alive > allowed_s)

    def _start_again(self, flow_run: FlowRun) -> None:
        log.warning("queue %s lost its share's process, and takes it up again", self._shard.queue)
        self._client.set_flow_run_state(
            flow_run.id, Crashed(message="Its share was started again."), force=True
        )
        self._shard.flow_run_id = start_shard(self._shard.queue, flow_run.parameters)
        self._restarts += 1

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

    def _read(self) -> tuple[FlowRun, State]:
        flow_run = self._client.read_flow_run(self._shard.flow_run_id)
        assert flow_run.state and flow_run.work_queue_id
        queue = self._client.read_work_queue(flow_run.work_queue_id)
        held_back = queue.is_paused and flow_run.state.is_scheduled()
        if queue.last_polled != self._last_poll and not held_back:  # Our clock need not be the server's.
            self._last_poll, self._heard = queue.last_polled, time.monotonic()
        sign = flow_run.id, flow_run.state.type, flow_run.labels.get(HEARTBEAT_LABEL)
        if sign != self._last_sign:
            self._last_sign, self._alive = sign, time.monotonic()
        return flow_run, flow_run.state


def _failure(state: State) -> str | None:
    cause = re.sub(f"^{_RAISED}(NightbenchError: |UsageError: )?", "", state.message or "no reason was given")
    return None if state.is_completed() else f"ended as {state.name}: {cause}"

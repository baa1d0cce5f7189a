"""Shows the fleet that a shard's process is alive. Its state would stay Running after a kill."""

import contextlib
import itertools
import threading
from collections.abc import Iterator

import httpx
from prefect.client.orchestration import get_client
from prefect.runtime import flow_run

from nightbench.config.tables import Fleet
from nightbench.tasks.shard_watch import HEARTBEAT_LABEL, silence_s

_BEATS_IN_A_SILENCE = 6


@contextlib.contextmanager
def beating(limits: Fleet) -> Iterator[None]:
    done, flow_run_id = threading.Event(), flow_run.id

    def beat() -> None:
        with get_client(sync_client=True) as client:
            for count in itertools.count():
                with contextlib.suppress(httpx.HTTPError):
                    client.update_flow_run_labels(flow_run_id, {HEARTBEAT_LABEL: count})
                if done.wait(silence_s(limits) / _BEATS_IN_A_SILENCE):
                    return

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        done.set()

"""Which failures Prefect tries again, and when."""

from typing import Any

from prefect import State

from nightbench.errors import NetworkError
from nightbench.repos.git import RETRY_WAITS_S


def _is_network_error(task: object, task_run: object, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), NetworkError)


NETWORK_RETRIES: dict[str, Any] = {
    "retries": len(RETRY_WAITS_S),
    "retry_delay_seconds": RETRY_WAITS_S,
    "retry_condition_fn": _is_network_error,
}

"""Which failures Prefect tries again."""

from prefect import State

from nightbench.errors import NetworkError


def on_network_error(task: object, task_run: object, state: State) -> bool:
    return isinstance(state.result(raise_on_failure=False), NetworkError)

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from prefect import Task, task
from prefect.cache_policies import NO_CACHE

_Params = ParamSpec("_Params")
_Value = TypeVar("_Value")


def uncached_task(run_name: str) -> Callable[[Callable[_Params, _Value]], Task[_Params, _Value]]:
    """A task that always runs. With result persistence on, Prefect would answer a rerun without measuring."""
    return task(task_run_name=run_name, cache_policy=NO_CACHE, persist_result=False)

"""Notes which compiled kernel each launch by Triton or Inductor runs. A trace tells only its name.

All of this leans on their internals, so whatever is not found is left out.
"""

import contextlib
import functools
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from .. import current_impl

_OPTIONS = ("num_warps", "num_stages", "num_ctas", "maxnreg")
_LONGEST_SETTING = 40


@dataclass
class Compiled:
    name: str
    cubin: Path
    spill_bytes: int
    settings: dict[str, str]
    tuned: list[str] = field(default_factory=list)
    configs_tried: int | None = None


Seen = dict[str | None, list[Compiled]]  # in the order of their launches, by implementation


@contextlib.contextmanager
def watching() -> Iterator[Seen]:
    """It slows the host, so it is for calls that are not timed."""
    seen: Seen = defaultdict(list)
    with contextlib.ExitStack() as stack:
        for module, owner, method, note in (
            ("triton.compiler.compiler", "CompiledKernel", "launch_metadata", _note_triton),
            ("triton.runtime.autotuner", "Autotuner", "run", _note_choice),
            ("torch._inductor.runtime.triton_heuristics", "CachingAutotuner", "run", _note_inductor),
        ):
            with contextlib.suppress(KeyError, AttributeError):
                kind = getattr(sys.modules[module], owner)
                stack.enter_context(
                    mock.patch.object(kind, method, _noting(getattr(kind, method), note, seen))
                )
        with contextlib.suppress(KeyError, AttributeError):
            stack.enter_context(_announced(sys.modules["triton.knobs"].runtime.launch_enter_hook))
        yield seen


def _noting(
    method: Callable[..., Any], note: Callable[..., list[Compiled]], seen: Seen
) -> Callable[..., Any]:
    @functools.wraps(method)
    def noted(self: object, /, *arguments: Any, **options: Any) -> Any:
        own = seen[current_impl.name()]
        start, result = len(own), method(self, *arguments, **options)
        with contextlib.suppress(Exception):
            own[start:] = note(self, own[start:])
        return result

    return noted


@contextlib.contextmanager
def _announced(hooks: Any) -> Iterator[None]:
    """Launchers that go round Triton's own take the usual way while a hook is set."""
    others = hooks.calls
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch.object(hooks, "calls", [*others, lambda *_: None]))
        # Under a hook, Inductor would give a kernel that it compiles a slower launcher for good.
        if inductor := sys.modules.get("torch._inductor.runtime.triton_heuristics"):
            unhooked = mock.patch.object(hooks, "calls", others)(inductor.CachingAutotuner._precompile_config)
            stack.enter_context(mock.patch.object(inductor.CachingAutotuner, "_precompile_config", unhooked))
        yield


def _note_triton(kernel: Any, _: list[Compiled]) -> list[Compiled]:
    cubin = next(Path(path) for name, path in kernel.metadata_group.items() if name.endswith(".cubin"))
    names = kernel.src.fn.arg_names
    constants = {names[place[0]]: value for place, value in kernel.src.constants.items() if len(place) == 1}
    options = {name: getattr(kernel.metadata, name, None) for name in _OPTIONS}
    return [Compiled(kernel.name, cubin, 4 * kernel.n_spills, _settings(constants | options))]


def _note_choice(tuner: Any, launched: list[Compiled]) -> list[Compiled]:
    """Whatever it launched before the last was to try a config."""
    if len(tuner.configs) > 1:
        launched[-1].tuned = [
            name for name in tuner.best_config.all_kwargs() if name in launched[-1].settings
        ]
    launched[-1].configs_tried = len(tuner.configs)
    return launched[-1:]


def _note_inductor(tuner: Any, _: list[Compiled]) -> list[Compiled]:
    from torch._inductor.runtime.cache_dir_utils import triton_cache_dir

    (launcher,) = tuner.launchers
    (cubin,) = Path(triton_cache_dir(tuner.triton_meta.get("device") or 0), launcher.cache_hash).glob(
        "*.cubin"
    )
    settings = _settings(launcher.config.all_kwargs())
    return [Compiled(tuner.fn.__name__, cubin, 4 * launcher.n_spills, settings, tuned=list(settings))]


def _settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Those whose text is short, and the same in every process."""
    plain = {name: getattr(value, "value", value) for name, value in values.items()}
    return {
        name: str(value)
        for name, value in plain.items()
        if (isinstance(value, int | float | str) or type(value).__name__ == "dtype")
        and len(str(value)) <= _LONGEST_SETTING
    }

"""What users write: a benchmark's configs, inputs and implementations."""

from __future__ import annotations

import inspect
import itertools
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from .definition import (
    MADE_HERE,
    Definition,
    Implementation,
    Params,
    Requires,
    as_names,
    checked_name,
    label_of,
)
from .errors import UsageError
from .records import Role

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Function = TypeVar("_Function", bound=Callable[..., Any])
_MAX_CONFIGS = 10_000


def grid(**axes: Iterable[Any]) -> list[dict[str, Any]]:
    """Every combination of the axes' values, the last axis varying fastest."""
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"grid: {name} takes a list of values, as in {name}=[{values!r}]")
    combinations = list(itertools.islice(itertools.product(*axes.values()), _MAX_CONFIGS + 1))
    if len(combinations) > _MAX_CONFIGS:
        raise UsageError(f"grid: more than {_MAX_CONFIGS} combinations")
    return [dict(zip(axes, values, strict=True)) for values in combinations]


class _Options(TypedDict, total=False):
    prepare: Callable[..., Any] | None
    requires: Requires | None
    updates: int | Iterable[int]
    note: str | None
    path: str | Callable[..., str] | None
    on_cpu: bool


class Benchmark:
    """One kernel's rows, and the implementations that are timed on each.

    Every registered function gets those config parameters that it names, after its positional arguments.
    """

    def __init__(
        self,
        name: str,
        configs: Iterable[Mapping[str, Any]] = ({},),
        label: str | Callable[..., str] | None = None,
        *,
        modes: str | Iterable[str] = "fwd",
        suites: Mapping[str, Callable[..., bool] | bool] | Iterable[str] = (),
        rtol: float | Callable[..., float] | None = None,
        atol: float | Callable[..., float] | None = None,
        note: str | None = None,
        views: Mapping[str, str] | None = None,
        formerly: str | None = None,
    ) -> None:
        self.name = checked_name("a benchmark's name", name)
        labelled, mode_names = _labelled(name, configs, label), as_names(modes)
        if not mode_names or not set(mode_names) <= {"fwd", "bwd", "fwd_bwd"}:
            raise UsageError(f"{name}: modes are 'fwd', 'bwd' and 'fwd_bwd', not {modes!r}")
        members = dict(suites) if isinstance(suites, Mapping) else dict.fromkeys(as_names(suites), True)
        for suite, member in members.items():
            if not (callable(member) or isinstance(member, bool)):
                raise UsageError(
                    f"{name}: the suite {suite!r} takes a function that picks configs, not {member!r}"
                )
        for what, bound in (("rtol", rtol), ("atol", atol)):
            if not (bound is None or callable(bound) or (isinstance(bound, Real) and float(bound) >= 0)):
                raise UsageError(f"{name}: {what} takes a number from 0, or a function, not {bound!r}")
        if not isinstance(views, Mapping | None):
            raise UsageError(f"{name}: views takes a dict, such as {{'sweep': 'n'}}, not {views!r}")
        if formerly is not None and checked_name(f"{name}: formerly", formerly) == name:
            raise UsageError(f"{name}: formerly takes the benchmark's earlier name, not its present one")
        self.definition = Definition(
            name,
            labelled,
            mode_names,
            members,
            rtol,
            atol,
            _checked_note(name, note),
            dict(views or {}),
            formerly,
            label,
        )
        frames = (
            f for f, _ in traceback.walk_stack(inspect.currentframe()) if f.f_code.co_name == "<module>"
        )
        if module := next(frames, None):
            # Kept with the file that made it, so that one made in a loop is not lost with its variable.
            module.f_globals.setdefault(MADE_HERE, []).append(self.definition)

    def inputs(self, function: _Function) -> _Function:
        """Register the function that makes a row's arguments. It may name `device` and `mode`."""
        return self._hook("inputs", function)

    def reference(self, function: _Function) -> _Function:
        """Register the function that gives the right answer. The default is the first baseline."""
        return self._hook("reference", function)

    def compare(self, function: _Function) -> _Function:
        """Replace the tolerance with `function(output, expected)`, which asserts or returns a bool."""
        return self._hook("compare", function)

    def mask(self, function: _Function) -> _Function:
        """Register the function of the inputs that is true where the output is specified, and so checked."""
        return self._hook("mask", function)

    def flops(self, function: _Function) -> _Function:
        """Register the floating-point operations of one call. It may name `mode`."""
        return self._hook("flops", function)

    def bytes(self, function: _Function) -> _Function:
        """Register the fewest bytes that one call must move. It may name `mode`."""
        return self._hook("bytes", function)

    def draw(self, function: _Function) -> _Function:
        """Register the function that makes one config from a `random.Random`, for `bench --explore`."""
        return self._hook("draw", function)

    def candidate(self, name: str, **options: Unpack[_Options]) -> Callable[[_Function], _Function]:
        """Register our kernel. The options: `prepare`, `requires`, `updates`, `note`, `path`, `on_cpu`."""
        return self._register(Role.CANDIDATE, name, options)

    def baseline(self, name: str, **options: Unpack[_Options]) -> Callable[[_Function], _Function]:
        """Register an implementation to beat. It takes the options of `candidate`."""
        return self._register(Role.BASELINE, name, options)

    def yardstick(self, name: str, **options: Unpack[_Options]) -> Callable[[_Function], _Function]:
        """Register something that is timed for scale, but neither checked nor used in `ratio`."""
        return self._register(Role.YARDSTICK, name, options)

    def _hook(self, kind: str, function: _Function) -> _Function:
        if kind in self.definition.hooks:
            raise UsageError(f"{self.name}: @{kind} is used twice")
        if not callable(function):
            raise UsageError(
                f"{self.name}: @{kind} stands on a function and takes no argument, not {function!r}"
            )
        self.definition.hooks[kind] = function
        return function

    def _register(self, role: Role, name: str, options: _Options) -> Callable[[_Function], _Function]:
        checked_name(f'{self.name}: the name in @{role}("name")', name)
        if unknown := options.keys() - _Options.__annotations__.keys():
            known = ", ".join(_Options.__annotations__)
            raise UsageError(f"{self.name}: there is no option {min(unknown)!r}; the options are {known}")
        prepare, requires = options.get("prepare"), options.get("requires")
        updates, on_cpu = options.get("updates", ()), bool(options.get("on_cpu"))
        note, path = _checked_note(self.name, options.get("note")), options.get("path")
        if prepare is not None and not callable(prepare):
            raise UsageError(f"{self.name}: prepare takes a function, not {prepare!r}")
        if requires is not None and not isinstance(requires, Requires):
            raise UsageError(f"{self.name}: requires takes a Requires, such as Requires(module='triton')")
        positions = tuple(updates) if isinstance(updates, Iterable) else (updates,)
        if not all(isinstance(position, int) and position >= 0 for position in positions):
            raise UsageError(f"{self.name}: updates takes positions of inputs, from 0, not {updates!r}")

        def register(function: _Function) -> _Function:
            if name in self.definition.implementations:
                raise UsageError(f"{self.name}: two implementations are named {name!r}")
            if not callable(function):
                raise UsageError(f"{self.name}: the {role} {name!r} must be a function, not {function!r}")
            self.definition.implementations[name] = Implementation(
                name, role, function, prepare, requires or Requires(), positions, note, path, on_cpu
            )
            return function

        return register


def _checked_note(name: str, note: str | None) -> str | None:
    if not isinstance(note, str | None):
        raise UsageError(f"{name}: note takes text, not {note!r}")
    return note


def _labelled(
    name: str, configs: Iterable[Mapping[str, Any]], label: str | Callable[..., str] | None
) -> dict[str, Params]:
    listed = list(itertools.islice(configs, _MAX_CONFIGS + 1)) if isinstance(configs, Iterable) else []
    if not 0 < len(listed) <= _MAX_CONFIGS or not all(isinstance(config, Mapping) for config in listed):
        raise UsageError(f"{name}: configs must be a list of 1 to {_MAX_CONFIGS} dicts")
    labels = [label_of(name, dict(config), label) for config in listed]
    repeated, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise UsageError(f"{name}: {count} configs have the label {repeated!r}")
    return {text: dict(config) for text, config in zip(labels, listed, strict=True)}

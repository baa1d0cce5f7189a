"""What users write: a benchmark's configs, inputs and implementations."""

from __future__ import annotations

import inspect
import itertools
import math
import traceback
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, cast

from .errors import UsageError
from .records import Role

if TYPE_CHECKING:
    from typing_extensions import Unpack

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Params = dict[str, Any]
_MAX_CONFIGS = 10_000
_MADE_HERE = "__nightbench__"
# What each view's argument names.
_VIEWS = {"sweep": "parameter", "host_time": "implementation", "cpu_vs_gpu": "parameter"}


def grid(**axes: Iterable[Any]) -> list[dict[str, Any]]:
    """Every combination of the axes' values, the last axis varying fastest."""
    for name, values in axes.items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise UsageError(f"grid: {name} takes a list of values, as in {name}=[{values!r}]")
    combinations = list(itertools.islice(itertools.product(*axes.values()), _MAX_CONFIGS + 1))
    if len(combinations) > _MAX_CONFIGS:
        raise UsageError(f"grid: more than {_MAX_CONFIGS} combinations")
    return [dict(zip(axes, values, strict=True)) for values in combinations]


@dataclass(frozen=True, kw_only=True)
class Requires:
    """What an implementation needs. Where it is missing, the implementation is skipped with the reason."""

    module: str | tuple[str, ...] = ()
    device: str | None = None  # "cuda" or "cpu"
    min_arch: int | None = None  # compute capability: 90 means sm_90
    max_arch: int | None = None

    def __post_init__(self) -> None:
        if self.device not in (None, "cuda", "cpu"):
            raise UsageError(f"Requires: device is 'cuda' or 'cpu', not {self.device!r}")
        for name, arch in (("min_arch", self.min_arch), ("max_arch", self.max_arch)):
            # On a CPU nothing reads it, and on a GPU 9.0 would pass for sm_9.
            if arch is not None and not (isinstance(arch, int) and arch >= 10):
                raise UsageError(f"Requires: {name} is a whole number, such as 90 for sm_90, not {arch!r}")


class _Options(TypedDict, total=False):
    prepare: Callable[..., Any] | None
    requires: Requires | None
    updates: int | Iterable[int]
    note: str | None
    path: str | Callable[..., str] | None
    on_cpu: bool


@dataclass(frozen=True)
class _Implementation:
    name: str
    role: Role
    function: Callable[..., Any]
    prepare: Callable[..., Any] | None
    requires: Requires
    updates: tuple[int, ...]
    note: str | None
    path: str | Callable[..., str] | None = None
    on_cpu: bool = False

    @property
    def modules(self) -> tuple[str, ...]:
        return _tuple(self.requires.module)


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
    ) -> None:
        self.name = _checked_name("a benchmark's name", name)
        self._configs = _labelled(name, configs, label)
        self._modes = _tuple(modes)
        if not self._modes or not set(self._modes) <= {"fwd", "bwd"}:
            raise UsageError(f"{name}: modes are 'fwd' and 'bwd', not {modes!r}")
        self._suites = dict(suites) if isinstance(suites, Mapping) else dict.fromkeys(_tuple(suites), True)
        for suite, member in self._suites.items():
            if not (callable(member) or isinstance(member, bool)):
                raise UsageError(
                    f"{name}: the suite {suite!r} takes a function that picks configs, not {member!r}"
                )
        for what, bound in (("rtol", rtol), ("atol", atol)):
            if not (bound is None or callable(bound) or (isinstance(bound, Real) and float(bound) >= 0)):
                raise UsageError(f"{name}: {what} takes a number from 0, or a function, not {bound!r}")
        self._rtol, self._atol, self._note = rtol, atol, _checked_note(name, note)
        if not isinstance(views, Mapping | None):
            raise UsageError(f"{name}: views takes a dict, such as {{'sweep': 'n'}}, not {views!r}")
        self._views = dict(views or {})
        self._implementations: dict[str, _Implementation] = {}
        self._hooks: dict[str, Callable[..., Any]] = {}
        frames = (
            frame
            for frame, _ in traceback.walk_stack(inspect.currentframe())
            if frame.f_code.co_name == "<module>"
        )
        if module := next(frames, None):
            # Kept with the file that made it, so that one made in a loop is not lost with its variable.
            module.f_globals.setdefault(_MADE_HERE, []).append(self)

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
        if kind in self._hooks:
            raise UsageError(f"{self.name}: @{kind} is used twice")
        if not callable(function):
            raise UsageError(
                f"{self.name}: @{kind} stands on a function and takes no argument, not {function!r}"
            )
        self._hooks[kind] = function
        return function

    def _register(self, role: Role, name: str, options: _Options) -> Callable[[_Function], _Function]:
        _checked_name(f'{self.name}: the name in @{role}("name")', name)
        if unknown := options.keys() - _Options.__annotations__.keys():
            known = ", ".join(_Options.__annotations__)
            raise UsageError(f"{self.name}: there is no option {min(unknown)!r}; the options are {known}")
        prepare, requires, updates = (
            options.get("prepare"),
            options.get("requires"),
            options.get("updates", ()),
        )
        note, path = _checked_note(self.name, options.get("note")), options.get("path")
        if prepare is not None and not callable(prepare):
            raise UsageError(f"{self.name}: prepare takes a function, not {prepare!r}")
        if requires is not None and not isinstance(requires, Requires):
            raise UsageError(f"{self.name}: requires takes a Requires, such as Requires(module='triton')")
        positions = tuple(updates) if isinstance(updates, Iterable) else (updates,)
        if not all(isinstance(position, int) and position >= 0 for position in positions):
            raise UsageError(f"{self.name}: updates takes positions of inputs, from 0, not {updates!r}")

        def register(function: _Function) -> _Function:
            if name in self._implementations:
                raise UsageError(f"{self.name}: two implementations are named {name!r}")
            if not callable(function):
                raise UsageError(f"{self.name}: the {role} {name!r} must be a function, not {function!r}")
            self._implementations[name] = _Implementation(
                name,
                role,
                function,
                prepare,
                requires or Requires(),
                positions,
                note,
                path,
                bool(options.get("on_cpu")),
            )
            return function

        return register

    def _validate(self) -> None:
        if "inputs" not in self._hooks:
            raise UsageError(f"{self.name}: no function is marked @inputs")
        if not any(impl.role == Role.CANDIDATE for impl in self._implementations.values()):
            raise UsageError(f'{self.name}: no function is marked @candidate("name")')
        for kind, extra in (("inputs", {"device", "mode"}), ("flops", {"mode"}), ("bytes", {"mode"})):
            for params in self._configs.values() if kind in self._hooks else ():
                if unknown := [
                    name for name in _required(self._hooks[kind]) if name not in {*params, *extra}
                ]:
                    known = ", ".join([*params, *sorted(extra)])
                    raise UsageError(
                        f"{self.name}: @{kind} asks for {unknown[0]!r}, but may only name {known}"
                    )
        if {"compare", "mask"} <= self._hooks.keys():
            raise UsageError(f"{self.name}: @compare replaces the tolerance, so @mask would have no effect")
        for view, argument in self._views.items():
            self._validate_view(view, argument)

    def _validate_view(self, view: str, argument: str) -> None:
        if view not in _VIEWS:
            raise UsageError(f"{self.name}: the views are {', '.join(_VIEWS)}, not {view!r}")
        if _VIEWS[view] == "implementation":
            known = list(self._implementations)
        else:
            first, *others = self._configs.values()
            known = [key for key in first if all(_is_size(params.get(key)) for params in (first, *others))]
        if argument not in known:
            wanted = (
                "an implementation"
                if _VIEWS[view] == "implementation"
                else "a positive number in each config"
            )
            raise UsageError(
                f"{self.name}: the view {view!r} names {argument!r}, but takes the name of {wanted}: "
                f"{', '.join(known) or 'there is none'}"
            )
        if view == "cpu_vs_gpu" and len({impl.on_cpu for impl in self._implementations.values()}) < 2:
            raise UsageError(
                f"{self.name}: the view {view!r} needs one implementation with on_cpu=True, and one without"
            )

    def _suites_of(self, params: _Params) -> list[str]:
        return [suite for suite, member in self._suites.items() if _evaluate(member, params)]


def _is_size(value: object) -> bool:
    return type(value) in (int, float) and 0 < cast(float, value) < math.inf


def _signature(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Built-ins such as torch.matmul have no signature, and name nothing.
        return []


def _required(function: Callable[..., Any]) -> list[str]:
    named = (p for p in _signature(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in named if p.default is p.empty]


def _named(function: Callable[..., Any], params: _Params, positional: int = 0) -> _Params:
    """The parameters that `function` asks for by name, after its first `positional` arguments."""
    signature = _signature(function)
    filled = {p.name for p in signature[:positional] if p.kind <= p.POSITIONAL_OR_KEYWORD}
    wanted = {p.name for p in signature if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    # A wrapper's (*args, **kwargs) says nothing of what the wrapped function takes.
    kinds = {p.kind for p in signature}
    takes_all = inspect.Parameter.VAR_KEYWORD in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds
    return {key: value for key, value in params.items() if key not in filled and (takes_all or key in wanted)}


def _evaluate(value: Any, params: _Params) -> Any:
    """A setting that is either a constant or a function of config parameters."""
    return value(**_named(value, params)) if callable(value) else value


def _tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{what} must be one line of text, not {name!r}")
    return name


def _checked_note(name: str, note: str | None) -> str | None:
    if not isinstance(note, str | None):
        raise UsageError(f"{name}: note takes text, not {note!r}")
    return note


def _labelled(
    name: str, configs: Iterable[Mapping[str, Any]], label: str | Callable[..., str] | None
) -> dict[str, _Params]:
    listed = list(itertools.islice(configs, _MAX_CONFIGS + 1)) if isinstance(configs, Iterable) else []
    if not 0 < len(listed) <= _MAX_CONFIGS or not all(isinstance(config, Mapping) for config in listed):
        raise UsageError(f"{name}: configs must be a list of 1 to {_MAX_CONFIGS} dicts")
    labels = [_checked_name(f"{name}: a label", _label(name, dict(config), label)) for config in listed]
    repeated, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise UsageError(f"{name}: {count} configs have the label {repeated!r}")
    return {text: dict(config) for text, config in zip(labels, listed, strict=True)}


def _label(name: str, params: _Params, label: str | Callable[..., str] | None) -> object:
    if label is None:
        # Labels are published, and absolute paths are not.
        shown = {key: Path(str(v)).name if str(v).startswith("/") else v for key, v in params.items()}
        return "_".join(f"{key}={value}" for key, value in shown.items()) or "default"
    if callable(label):
        return _evaluate(label, params)
    try:
        return label.format(**params)
    except (KeyError, IndexError) as error:
        raise UsageError(
            f"{name}: the label {label!r} uses {error}, which the config {params} lacks"
        ) from None
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"{name}: the label {label!r} does not fit the config {params}: {error}") from None

"""A benchmark as the worker reads it. `Benchmark` fills it in from what the user writes."""

import inspect
import math
import random
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .errors import UsageError
from .records import Measurement, Role, Status

Params = dict[str, Any]
MADE_HERE = "__nightbench__"  # the global under which a file keeps the definitions that it made
_VIEWS = ("sweep", "host_time", "cpu_vs_gpu")
_DRAWS_FOR_EACH = 20  # config that is wanted, since draws may repeat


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


@dataclass(frozen=True)
class Implementation:
    name: str
    role: Role
    function: Callable[..., Any]
    prepare: Callable[..., Any] | None = None
    requires: Requires = field(default_factory=Requires)
    updates: tuple[int, ...] = ()
    note: str | None = None
    path: str | Callable[..., str] | None = None
    on_cpu: bool = False

    @property
    def modules(self) -> tuple[str, ...]:
        return as_names(self.requires.module)


@dataclass
class Definition:
    name: str
    configs: dict[str, Params]  # by label
    modes: tuple[str, ...] = ("fwd",)
    suites: dict[str, Callable[..., bool] | bool] = field(default_factory=dict)
    rtol: float | Callable[..., float] | None = None
    atol: float | Callable[..., float] | None = None
    note: str | None = None
    views: dict[str, str] = field(default_factory=dict)
    formerly: str | None = None
    label: str | Callable[..., str] | None = None
    implementations: dict[str, Implementation] = field(default_factory=dict)
    hooks: dict[str, Callable[..., Any]] = field(default_factory=dict)  # by decorator, such as "inputs"

    def blank_results(self, ended: Mapping[str, Status]) -> dict[str, Measurement]:
        results = {}
        for name, impl in self.implementations.items():
            results[name] = Measurement(impl=name, role=impl.role, note=impl.note, on_cpu=impl.on_cpu)
            results[name].status = ended.get(name, Status.OK)
        return results

    def suites_of(self, params: Params) -> list[str]:
        return [suite for suite, member in self.suites.items() if evaluate(member, params)]

    def drawn(self, count: int, seed: int) -> "Definition":
        """With `count` distinct configs from @draw in place of its own, or as many as @draw can give."""
        generator, configs = random.Random(f"{seed} {self.name}"), dict[str, Params]()
        for _ in range(_DRAWS_FOR_EACH * count):
            params, label = self._draw(generator)
            if params not in configs.values():
                configs[f"{label}_{len(configs) + 1}" if label in configs else label] = params
            if len(configs) == count:
                break
        definition = replace(self, configs=configs, suites={}, views={})
        try:
            definition.validate()
        except UsageError as error:
            raise UsageError(f"{error}, in a config from @draw") from None
        return definition

    def _draw(self, generator: random.Random) -> tuple[Params, str]:
        try:
            params = self.hooks["draw"](generator)
            if not (isinstance(params, Mapping) and all(isinstance(key, str) for key in params)):
                raise UsageError(f"{self.name}: @draw must return a dict, not {params!r}")
            return dict(params), label_of(self.name, dict(params), self.label)
        except UsageError:
            raise
        except Exception as error:
            raise UsageError(
                f"{self.name}: drawing a config raised {type(error).__name__}: {error}"
            ) from None

    def validate(self) -> None:
        """Check what can only be judged once the whole file has run."""
        if "inputs" not in self.hooks:
            raise UsageError(f"{self.name}: no function is marked @inputs")
        if not any(impl.role == Role.CANDIDATE for impl in self.implementations.values()):
            raise UsageError(f'{self.name}: no function is marked @candidate("name")')
        for kind, extra in (("inputs", {"device", "mode"}), ("flops", {"mode"}), ("bytes", {"mode"})):
            for params in self.configs.values() if kind in self.hooks else ():
                known = ", ".join([*params, *sorted(extra)])
                if bad := [name for name in _required(self.hooks[kind]) if name not in {*params, *extra}]:
                    raise UsageError(f"{self.name}: @{kind} asks for {bad[0]!r}, but may only name {known}")
        if {"compare", "mask"} <= self.hooks.keys():
            raise UsageError(f"{self.name}: @compare replaces the tolerance, so @mask would have no effect")
        for view, argument in self.views.items():
            self._validate_view(view, argument)

    def _validate_view(self, view: str, argument: str) -> None:
        if view not in _VIEWS:
            raise UsageError(f"{self.name}: the views are {', '.join(_VIEWS)}, not {view!r}")
        if view == "host_time":
            wanted, known = "an implementation", list(self.implementations)
        else:
            wanted, configs = "a positive number in each config", list(self.configs.values())
            known = [key for key in configs[0] if all(_is_size(params.get(key)) for params in configs)]
        if argument not in known:
            raise UsageError(
                f"{self.name}: the view {view!r} names {argument!r}, but takes the name of {wanted}: "
                f"{', '.join(known) or 'there is none'}"
            )
        if view == "cpu_vs_gpu" and len({impl.on_cpu for impl in self.implementations.values()}) < 2:
            raise UsageError(
                f"{self.name}: the view {view!r} needs one implementation with on_cpu=True, and one without"
            )


def _is_size(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


def _signature(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # Built-ins such as torch.matmul have no signature, and name nothing.
        return []


def _required(function: Callable[..., Any]) -> list[str]:
    named = (p for p in _signature(function) if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return [p.name for p in named if p.default is p.empty]


def named_params(function: Callable[..., Any], params: Params, positional: int = 0) -> Params:
    """The parameters that `function` asks for by name, after its first `positional` arguments."""
    signature = _signature(function)
    filled = {p.name for p in signature[:positional] if p.kind <= p.POSITIONAL_OR_KEYWORD}
    wanted = {p.name for p in signature if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    # A wrapper's (*args, **kwargs) says nothing of what the wrapped function takes.
    kinds = {p.kind for p in signature}
    takes_all = inspect.Parameter.VAR_KEYWORD in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds
    return {key: value for key, value in params.items() if key not in filled and (takes_all or key in wanted)}


def evaluate(value: Any, params: Params) -> Any:
    """A setting that is either a constant or a function of config parameters."""
    return value(**named_params(value, params)) if callable(value) else value


def as_names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def checked_name(what: str, name: object) -> str:
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise UsageError(f"{what} must be one line of text, not {name!r}")
    return name


def label_of(name: str, params: Params, label: str | Callable[..., str] | None) -> str:
    return checked_name(f"{name}: a label", _label(name, params, label))


def _label(name: str, params: Params, label: str | Callable[..., str] | None) -> object:
    if label is None:
        # Labels are published, and absolute paths are not.
        shown = {key: Path(str(v)).name if str(v).startswith("/") else v for key, v in params.items()}
        return "_".join(f"{key}={value}" for key, value in shown.items()) or "default"
    if callable(label):
        return evaluate(label, params)
    try:
        return label.format(**params)
    except (KeyError, IndexError) as error:
        raise UsageError(
            f"{name}: the label {label!r} uses {error}, which the config {params} lacks"
        ) from None
    except (AttributeError, TypeError, ValueError) as error:
        raise UsageError(f"{name}: the label {label!r} does not fit the config {params}: {error}") from None

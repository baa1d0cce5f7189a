"""The kinds of value that the config takes, each with its check."""

import re
import shlex
import zoneinfo
from pathlib import PurePosixPath
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field

from ..errors import UsageError
from ..units import unit_named
from .cron import checked as checked_cron

FLEET_QUEUE = "fleet"
_Item = TypeVar("_Item")


def is_remote(url: str) -> bool:
    """Git's own rule: a colon before any slash makes a URL."""
    return bool(re.match(r"[^/]+:", url)) and not url.startswith("file://")


def git_argument(text: str) -> str:
    """Refuse what git would read as an option."""
    if not text or text.startswith("-") or not text.isprintable():
        raise UsageError(f"{text!r} is refused: it must be one line of text that does not start with '-'")
    return text


def bucket_uri(text: str) -> str:
    """The messages leave the text out, since it may hold a secret."""
    if re.search(r"[@?]", text):
        raise UsageError(
            "an s3:// URI takes no credentials or options; "
            "set AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION and AWS_ENDPOINT_URL"
        )
    if not re.match(r"s3://[^/]", text):
        raise UsageError("a store is a folder, or a URI such as s3://bucket/prefix")
    return text.rstrip("/")


def _store_path(text: str) -> str:
    return bucket_uri(text) if "://" in text else text


def _inner_path(text: str) -> str:
    path = PurePosixPath(text)
    if path.is_absolute() or {"..", ".git"} & {part.lower() for part in path.parts}:
        raise UsageError(f"{text!r} must be a relative path that stays inside the repo")
    return path.as_posix()


def _glob(text: str) -> str:
    if any("**" in part and part != "**" for part in text.split("/")):
        raise UsageError(f"in {text!r}, ** must stand alone between slashes, as in 'bench/**/*.py'")
    return text


def _plain_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", text):
        raise UsageError("a name takes letters, digits, '_', '.' and '-'")
    return text


def _ref_pattern(text: str) -> str:
    if not re.fullmatch(r"refs/[\w./-]*\*?[\w./-]*", text):
        raise UsageError(f"{text!r} is not a pattern such as 'refs/pull/*/head'")
    return text


def _timezone(text: str) -> str:
    known = {name.lower(): name for name in zoneinfo.available_timezones()}
    if (name := known.get(text.strip().lower().replace(" ", "_"))) is None:
        cities = [full for key, full in known.items() if key.endswith(f"/{text.lower().replace(' ', '_')}")]
        hint = f"did you mean {min(cities)!r}?" if cities else "give a name such as 'Europe/Berlin'"
        raise UsageError(f"there is no time zone {text!r}; {hint}")
    return name


def _queue(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]*", text):  # It also names a systemd unit.
        raise UsageError(f"{text!r} is no name for a queue, which takes letters, digits, '_', '.' and '-'")
    if text == FLEET_QUEUE:
        raise UsageError(f"the queue {text!r} is taken by the flow that waits for the others")
    return text


def _split_as_a_shell_does(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _variable(name: str) -> str:
    if name == "CUDA_VISIBLE_DEVICES":
        raise UsageError("nightbench sets it to the leased GPU; to choose one, set it for nightbench itself")
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise UsageError(f"{name!r} is no name for a variable")
    return name


def _speed_unit(name: str) -> str:
    if getattr(unit_named(name), "kind", None) not in ("time", "rate"):
        raise UsageError(f"{name!r} is no unit of time or rate, such as ms or GB/s; memory has memory_unit")
    return name


def _memory_unit(name: str) -> str:
    if getattr(unit_named(name), "kind", None) != "memory":
        raise UsageError(f"{name!r} is no unit of memory, such as MiB, GB or bytes")
    return name


OneOrMore = Annotated[
    list[_Item], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]
Arguments = Annotated[list[str], BeforeValidator(_split_as_a_shell_does)]
Cron = Annotated[str, AfterValidator(checked_cron)]
GitArgument = Annotated[str, AfterValidator(git_argument)]
InnerPath = Annotated[str, AfterValidator(_inner_path)]
InnerGlob = Annotated[InnerPath, AfterValidator(_glob)]
MemoryUnit = Annotated[str, AfterValidator(_memory_unit)]
Name = Annotated[str, AfterValidator(_plain_name)]
Queue = Annotated[str, AfterValidator(_queue)]
RefPattern = Annotated[str, AfterValidator(_ref_pattern)]
SpeedUnit = Annotated[str, AfterValidator(_speed_unit)]
StorePath = Annotated[str, Field(min_length=1), AfterValidator(_store_path)]
TimeZone = Annotated[str, AfterValidator(_timezone)]
Variable = Annotated[str, AfterValidator(_variable)]

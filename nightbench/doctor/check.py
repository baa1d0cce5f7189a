"""One line of `nightbench doctor`."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Check:
    level: str  # "ok", "note" or "problem"
    subject: str
    text: str
    cure: str | None = None


def release(version: str) -> tuple[int, ...]:
    """The major and minor number, also of a requirement such as "~=3.9.0"."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))

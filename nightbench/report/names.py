"""File names. A page's companions, its plots and further pages, lie beside it as PAGE.KERNEL.VIEW.SUFFIX."""

import hashlib
import re
from collections.abc import Iterable, Mapping

_COMPANION = re.compile(r"(?P<page>[a-z0-9-]+)\.[a-z0-9_-]+\.(sweep-\d+\.svg|cpu-vs-gpu\.(svg|md))")
_DASHBOARD_DATA = re.compile(r"dashboard/(details|history/\d{4}-Q\d)/[a-z0-9-]+\.js")
FIRST_SCREEN = "dashboard/latest.js"


def page_name(device: str) -> str:
    words = re.findall(r"[a-z0-9]+", re.sub(r"\((r|tm)\)", "", device.lower()))
    return f"{'-'.join(words) or 'device'}.md"


def companion_name(device: str, kernel: str, ending: str) -> str:
    safe = "_".join(re.findall(r"[a-z0-9]+", kernel.lower()))[:60]
    if safe != kernel:  # Other names may come out the same.
        safe += f"-{hashlib.sha256(kernel.encode()).hexdigest()[:8]}"
    return f"{page_name(device).removesuffix('.md')}.{safe}.{ending}"


def page_of(name: str) -> str:
    """The page that a file belongs to: itself, unless it is a companion."""
    companion = _COMPANION.fullmatch(name)
    return f"{companion['page']}.md" if companion else name


def stale(present: Iterable[str], files: Mapping[str, str]) -> list[str]:
    """The pages among `files` that are empty, and the files that a page or the dashboard no longer has."""
    return [name for name in present if not files.get(name) and _owner(name) in files]


def _owner(name: str) -> str:
    return FIRST_SCREEN if _DASHBOARD_DATA.fullmatch(name) else page_of(name)

"""What the name of a table or of a line says: its mode, whether it is memory, and whether it is ours."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

_WORD_START = r"(?:(?<![^\W_])|(?-i:(?<=[a-z])(?=[A-Z])))"
_FWD, _BWD = "(?:fwd|forward)", "(?:bwd|backward)"
_MODE = re.compile(
    rf"{_WORD_START}(?:(?P<fwd_bwd>{_FWD}[\W_]*(?:and[\W_]+)?{_BWD})|(?P<bwd>{_BWD})|(?P<fwd>{_FWD}))(?![^\W_])",
    re.IGNORECASE,
)
_MEMORY = re.compile(
    r"(?<!shared )(?<!global )\b(mem|memory|vram)\b"
    r"(?! (eff|efficient|bound|bandwidth|throughput|copy|access)\b)"
)
QUANTITIES = {"speed", "time", "runtime", "latency", "perf", "performance"}
QUANTITIES |= {"memory", "mem", "vram", "peak", "usage"}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def plain(name: str) -> str:
    return " ".join(words_of(name))


def matches(name: str, patterns: Iterable[str]) -> bool:
    """In any letter case. A name with brackets is no glob for itself, and still matches."""
    folded = name.casefold()
    return any(folded == pattern or fnmatchcase(folded, pattern) for pattern in map(str.casefold, patterns))


def mode_in(name: str) -> str | None:
    """The last one named, since "feed_forward_bwd" is backward."""
    return [None, *(match.lastgroup for match in _MODE.finditer(name))][-1]


def without_mode(name: str) -> str:
    """As "ours" of "ours_bwd" or of "ours (backward)"."""
    if not (found := list(_MODE.finditer(name))):
        return name
    before, after = name[: found[-1].start()].rstrip(" _-(["), name[found[-1].end() :].lstrip(")]")
    return (before + after).strip(" _-")


def table_mode(name: str, lines: Iterable[str]) -> str | None:
    """The one that a table's name gives, or else all of its lines."""
    named = set(map(mode_in, lines))
    return mode_in(name) or (named.pop() if len(named) == 1 else None)


def line_modes(names: Iterable[str]) -> dict[str, str]:
    """The mode of each line of one table. Empty unless they mix modes, as "ours" and "ours_bwd" do."""
    named = {name: mode_in(name) for name in names}
    modes = {name: mode or "fwd" for name, mode in named.items()}
    lines = {(without_mode(name).casefold(), mode) for name, mode in modes.items()}
    has_twins = len(lines) > len({stem for stem, _ in lines})
    return modes if has_twins or len(set(named.values()) - {None}) > 1 else {}


def is_named(line: str, patterns: Iterable[str]) -> bool:
    """Whether the patterns name this line, or the same line in another mode."""
    stems = [stem for pattern in patterns if (stem := without_mode(pattern)).strip("*")]
    return matches(line, patterns) or matches(without_mode(line), stems)


def names_memory(name: str) -> bool:
    return bool(_MEMORY.search(plain(name)))


def subject_of(name: str) -> list[str]:
    """What a table of times and its table of memory have in common."""
    words = re.findall(r"(?<=[_=-])-\d+|[^\W_]+", name.casefold())  # dim_-1 is not dim_1.
    return [word for word in words if word not in QUANTITIES]

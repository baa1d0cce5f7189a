"""The headings above a table, which tell it from another of the same name."""

import itertools
from collections.abc import Sequence

from ...grouping import grouped
from ...reported.names import subject_of
from ..parsed import TextTable, says_nothing


class Headings:
    def __init__(self) -> None:
        self._by_level: dict[int, str] = {}

    def add(self, level: int, text: str) -> None:
        self._by_level = {each: above for each, above in self._by_level.items() if each < level}
        self._by_level[level] = text

    @property
    def path(self) -> list[str]:
        return list(self._by_level.values())


def tell_apart(tables: Sequence[TextTable]) -> None:
    """Renames tables whose rows would collide, and their tables of memory with them."""
    for group in grouped(tables, lambda table: tuple(subject_of(table.name))).values():
        if any(itertools.starmap(_collide, itertools.combinations(group, 2))):
            common = set.intersection(*(set(table.headings) for table in group))
            for table in group:
                own = [text for text in table.headings if text not in common and subject_of(text)]
                if named := ", ".join(text for text in own if not says_nothing(text)):
                    table.name = named if says_nothing(table.name) else f"{table.name} ({named})"


def _collide(one: TextTable, other: TextTable) -> bool:
    alike = (one.name, one.mode) == (other.name, other.mode) and one.headings != other.headings
    results = set(one.header.cells[1:]) & set(other.header.cells[1:])
    configs = set(one.column(0)) & set(other.column(0))
    differ = [line.cells for line in one.lines] != [line.cells for line in other.lines]
    return bool(alike and results and configs and differ)

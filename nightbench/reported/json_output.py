"""Finds the figures in JSON, which may stand among other output."""

import json
import re
from collections.abc import Iterator
from typing import Any

from . import tools
from .figures import Figure
from .long_tables import Line, figures_in, value_column

EXAMPLE = '{"config": "n1024", "impl": "ours", "time_us": 12.5}'
_OWN_KEYS = ("config", "impl", "mode", "time_us", "value", "unit", "correct")
# At the start of a line, or spread over lines: pytest's begins behind its dots.
_START = re.compile(r'^[ \t]*(?P<leading>(?:\[\s*)?\{\s*")|\{[ \t]*\n\s*"', re.MULTILINE)
_PYTHON_DICT = re.compile(r"^\{(?=.*'config':)(?=.*'impl':).*'(time_us|value)':", re.MULTILINE)
_NUMBER = re.compile(r"-?[\d.]+(e[+-]?\d+)?|nan|inf", re.IGNORECASE)


class Unreadable(ValueError):
    def __init__(self, line: int, cause: object) -> None:
        super().__init__(cause)
        self.line = line


def figures_of(text: str) -> list[Figure]:
    if slip := _PYTHON_DICT.search(text):
        raise Unreadable(
            1 + text.count("\n", 0, slip.start()), "it is a Python dict; print it with json.dumps"
        )
    figures: list[Figure] = []
    tables: dict[frozenset[str], list[Line]] = {}
    try:
        for number, document in _documents(text):
            if (found := tools.figures_of(document, number)) is not None:
                figures += found
                continue
            for cells in _records(document):
                tables.setdefault(frozenset(cells), []).append((number, cells))
        for lines in tables.values():
            number = lines[0][0]
            figures += figures_in(lines)
    except Unreadable:
        raise
    except ValueError as error:
        raise Unreadable(number, error) from None
    return sorted(figures, key=lambda figure: figure.line)


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    number, counted, end = 1, 0, 0
    while found := _START.search(text, end):
        start = found.start("leading" if found["leading"] else 0)
        number, counted = number + text.count("\n", counted, start), start
        try:
            document, end = json.JSONDecoder().raw_decode(text, start)
        except (json.JSONDecodeError, RecursionError) as error:
            if found["leading"]:
                raise Unreadable(number, f"the JSON that starts here is broken: {error}") from None
            end = found.end()
        else:
            yield number, document


def _records(document: Any) -> Iterator[dict[str, Any]]:
    """The objects that hold a result."""
    if isinstance(document, list):
        for item in document:
            yield from _records(item)
    if not isinstance(document, dict):
        return
    folded = {key.casefold(): value for key, value in document.items()}
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    values = [key for key, value in document.items() if value_column(key) and _is_figure(value)]
    if {"config", "impl"} <= folded.keys() and {"time_us", "value"} & folded.keys():
        yield {key: folded[key] for key in _OWN_KEYS if key in folded}
    elif any(isinstance(item, dict) for items in lists.values() for item in items):
        yield from _records(list(lists.values()))
    elif curves := [key for key in values if key in lists]:  # Lists of one length are a curve's points.
        length = len(lists[curves[0]])
        for index in range(length):
            yield document | {key: items[index] for key, items in lists.items() if len(items) == length}
    elif values:
        yield document
    elif {"config", "impl"} <= folded.keys():
        raise ValueError(f"it lacks time_us or value, as in {EXAMPLE}")


def _is_figure(value: Any) -> bool:
    """A number or a list of them, perhaps in quotes. A log's "time" is often a date."""
    return all(_NUMBER.fullmatch(str(item)) for item in (value if isinstance(value, list) else [value]))
